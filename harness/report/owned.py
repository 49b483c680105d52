"""Which files in a folder an earlier report wrote. No other file is ever replaced or removed."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.errors import UserError
from harness.results.files import write_json

LIST_FILE = "report-files.json"
PLOT_NAME = re.compile(r"plots/(?:model\d+|comparison\d+|audit)(?:-[a-z]+){1,3}\.(?:png|svg)", re.IGNORECASE)
_DRAWING = "plots/"
# A report's own files are at the top or in plots/, whatever a list that came with the folder claims.
_OUR_NAME = re.compile(r"(?:plots/)?[^/\\:.\0][^/\\:\0]*")
_FIRST_SUMMARY = re.compile(r"# .*\n\n(?:[\d,]+ sessions? on|On) .*\.\n")
_FIRST_PLOT = re.compile(r"\]\((plots/model\d+-[a-z-]+)\.png\)")

Digests = dict[str, list[str]]
"""A file's name to the contents that we gave it: two while a report is being replaced."""


def digest(content: bytes) -> str:
    # Git and editors change line endings unasked.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def our_files(folder: Path) -> Digests:
    """Those that are still as a report wrote them."""
    listed = _listed(folder)
    present = (name for name in listed if _OUR_NAME.fullmatch(name) and _is_plain(folder, name))
    now = {name: digest((folder / name).read_bytes()) for name in present}
    return {name: [found] for name, found in now.items() if found in listed[name]}


def record(folder: Path, digests: Digests) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / LIST_FILE, {"preamble-bench": dict(sorted(digests.items()))})


def claim(folder: Path, names: Iterable[str]) -> None:
    """Refuses if `names` or a plot's name is taken. If not, notes that plots are about to be drawn."""
    ours = our_files(folder)
    # A report that was stopped while it drew has left plots that it never listed.
    was_stopped = _DRAWING in _listed(folder)
    plots = [] if was_stopped else sorted(f"plots/{path.name}" for path in folder.glob("plots/*"))
    refuse_others(folder, [*names, *filter(PLOT_NAME.fullmatch, plots)], ours)
    record(folder, ours | {_DRAWING: []})


def refuse_others(folder: Path, names: Iterable[str], ours: Digests) -> None:
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise _in_the_way(folder / name)


def _in_the_way(path: Path) -> UserError:
    return UserError(
        f"{path} was not written by a report, or was edited since, and would be lost. "
        "Move it, or report to another --out."
    )


def _is_plain(folder: Path, name: str) -> bool:
    return (folder / name).is_file() and (folder / name).resolve() == folder.resolve() / name


def _listed(folder: Path) -> Digests:
    if not os.path.lexists(folder / LIST_FILE):
        return _unlisted(folder)
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        if _is_plain(folder, LIST_FILE):
            listed = json.loads((folder / LIST_FILE).read_bytes())["preamble-bench"]
            return {name: list(digests) for name, digests in listed.items()}
    raise _in_the_way(folder / LIST_FILE)


def _unlisted(folder: Path) -> Digests:
    """A run folder may hold a summary with no list. It is known by its opening, and names its plots."""
    texts = {
        name: (folder / name).read_text(encoding="utf-8", errors="replace")
        for name in ("summary.md", "summary-details.md")
        if (folder / name).is_file()
    }
    if not ((folder / "run.json").exists() and _FIRST_SUMMARY.match(texts.get("summary.md", ""))):
        return {}
    stems = _FIRST_PLOT.findall("".join(texts.values()))
    names = [*texts, *(stem + suffix for stem in stems for suffix in (".png", ".svg"))]
    return {name: [digest((folder / name).read_bytes())] for name in names if (folder / name).is_file()}
