"""Which files in a folder an earlier report wrote. No other file is ever replaced or removed."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.errors import UserError
from harness.results.files import replace_bytes, write_json

LIST_FILE = "report-files.json"
# A report's own files are at the top or in plots/, whatever a list that came with the folder claims.
_OUR_NAME = re.compile(r"(?:plots/)?[^/\\:.\0][^/\\:\0]*")

Digests = dict[str, list[str]]
"""A file's name to the contents that we gave it: two while a report is being replaced."""


def digest(content: bytes) -> str:
    # Git and editors change line endings unasked.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _our_files(folder: Path) -> Digests:
    """Those that are still as a report wrote them."""
    listed = _listed(folder)
    present = (name for name in listed if _OUR_NAME.fullmatch(name) and _is_plain(folder, name))
    now = {name: digest((folder / name).read_bytes()) for name in present}
    return {name: [found] for name, found in now.items() if found in listed[name]}


def replace_ours(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Writes these in place of an earlier report's files, or nothing if another's file is in the way."""
    earlier = _our_files(folder)
    for name in contents:
        if name not in earlier and os.path.lexists(folder / name):
            raise _in_the_way(folder / name)
    now = {name: [digest(content)] for name, content in contents.items()}
    _record(folder, {name: earlier.get(name, []) + now.get(name, []) for name in earlier | now})
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        replace_bytes(folder / name, content)
    for name in earlier.keys() - now:
        (folder / name).unlink()
    _record(folder, now)


def _record(folder: Path, digests: Digests) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / LIST_FILE, {"preamble-bench": dict(sorted(digests.items()))})


def _in_the_way(path: Path) -> UserError:
    return UserError(
        f"{path} was not written by a report, or was edited since, and would be lost. "
        "Move it, or report to another --out."
    )


def _is_plain(folder: Path, name: str) -> bool:
    return (folder / name).is_file() and (folder / name).resolve() == folder.resolve() / name


def _listed(folder: Path) -> Digests:
    if not os.path.lexists(folder / LIST_FILE):
        return {}
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        if _is_plain(folder, LIST_FILE):
            listed = json.loads((folder / LIST_FILE).read_bytes())["preamble-bench"]
            return {name: list(digests) for name, digests in listed.items()}
    raise _in_the_way(folder / LIST_FILE)
