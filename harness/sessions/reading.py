"""Files and folders to sessions."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, count
from pathlib import Path

from harness.errors import UserError
from harness.jsonfiles import LimitError, files_under
from harness.privacy import public_text
from harness.sessions import atif, claude_code, codex, gptme, logs, opencode, opencode_store, pi, trajectories
from harness.sessions.agents import CODEX
from harness.sessions.copies import Copies
from harness.sessions.model import Preamble, Session
from harness.sessions.source import Source
from harness.sessions.stand_in import completed

Reader = Callable[[Source], Iterator[list[Session]]]
"""Gives a file's sessions in groups: all at once, or from a database a conversation at a time."""

# The plainest shapes come last, since other formats hold messages too.
_FORMATS = (pi, codex, claude_code, atif, trajectories, opencode, opencode_store, gptme, logs)
_SUFFIXES = (".json", ".jsonl", ".jsonl.zst", ".json.zst", ".ndjson", ".traj", ".log", ".db", ".sqlite")
_REMEDY = (
    "Give a session of pi, Claude Code, Codex, OpenCode or gptme, a trajectory, or a log of requests "
    "such as `preamble-bench record` saves."
)


class _DamagedError(UserError):
    """The file is in a known format, and still cannot be read."""


def read_sessions(
    paths: Sequence[Path], preamble: Preamble | None = None, warn: Callable[[str], None] = warnings.warn
) -> list[Session]:
    """Every session in these files and folders. `preamble` fills in what a session did not record."""
    return list(iter_sessions(paths, preamble, warn))


def iter_sessions(
    paths: Sequence[Path], preamble: Preamble | None = None, warn: Callable[[str], None] = warnings.warn
) -> Iterator[Session]:
    """As `read_sessions`, but holding only one file's sessions at a time."""
    search = _Search(preamble, warn)
    for path in paths:
        yield from search.folder(path) if path.is_dir() else search.file(path, named=True)
    if search.copies.count:
        warn(f"Left out {search.copies.count:,} request(s) that were copies of others, as forks hold.")


def read_preamble(path: Path) -> Preamble:
    """The preamble of a captured request, or of a session. Of several, the first with the most tools."""
    source = Source(path)
    read = _reader(source, fallback=logs.read)
    found = (r.preamble for group in _groups(source, read) for session in group for r in session.requests)
    best = max(logs.preambles(source) if read is logs.read else found, key=_fullness, default=None)
    if best is None or not (best.sections or best.tools):
        raise UserError(
            f"{path} holds no system prompt or tools. Give a request that `preamble-bench record` captured."
        )
    if best.partial:
        raise UserError(
            f"{path} holds only part of its preamble. Give a request that `preamble-bench record` captured."
        )
    return replace(best) if best.wire else best


def _fullness(preamble: Preamble) -> tuple[bool, int, bool]:
    return not preamble.partial, len(preamble.tools), bool(preamble.sections)


def _reader(source: Source, fallback: Reader | None = None) -> Reader:
    if opencode_store.is_database(source.path):
        return opencode_store.read_database
    if not source.open():
        raise UserError(f"{source.path} is empty. {_REMEDY}")
    try:
        read = next((module.read for module in _FORMATS if module.recognises(source.head)), fallback)
    except UserError as error:
        raise _DamagedError(f"{source.path}: {error}") from None
    if read is None:
        raise UserError(f"{source.path} is not a session in a known format. {_REMEDY}")
    return read


def _groups(source: Source, read: Reader) -> Iterator[list[Session]]:
    try:
        yield from filter(None, read(source))
    except UserError as error:
        kind = LimitError if isinstance(error, LimitError) else _DamagedError
        raise kind(str(error) if str(source.path) in str(error) else f"{source.path}: {error}") from None


class _Search:
    """All that lasts from one file to the next."""

    def __init__(self, preamble: Preamble | None, warn: Callable[[str], None]) -> None:
        self.copies = Copies()
        self._preamble = preamble
        self._warn = warn
        self._names = _Names()
        self._numbers = count()
        self._read: set[tuple[int, int]] = set()

    def folder(self, folder: Path) -> Iterator[Session]:
        files = session_files(folder)
        refusals, passed_over = [], 0
        for path in files:
            try:
                yield from self.file(path, named=False)
            except UserError as error:
                refusals.append(str(error))
                # Warnings are published with results, so they name no folder, nor a file that is no session.
                if isinstance(error, LimitError):
                    self._warn(f"Passed over a file. {public_text(str(error).rpartition('/')[2])}")
                elif isinstance(error, _DamagedError):  # whose message may quote the file
                    self._warn(f"Passed over {public_file_name(path)}, which is damaged. Name it to see why.")
                else:
                    passed_over += 1
        if len(refusals) == len(files):
            raise UserError(f"No sessions were found in {folder}. {refusals[0] if refusals else _REMEDY}")
        if passed_over:
            self._warn(
                f"Passed over {passed_over:,} file(s) that hold no session we can read. Name one to see why."
            )

    def file(self, path: Path, named: bool) -> Iterator[Session]:
        status = _status(path)
        # A path can be spelt in several ways, on a Mac even in another case.
        inode = status.st_dev, status.st_ino
        if inode in self._read:
            return
        source = Source(path)
        read = _reader(source)
        found, counted_lines = False, 0
        for group in _groups(source, read):
            number = next(self._numbers)
            for session in self._own(group, is_asked_for=named and not found):
                # Lost lines belong to the file, so they are counted once.
                lost, counted_lines = source.skipped_lines - counted_lines, source.skipped_lines
                yield replace(
                    session,
                    name=self._names.unique(path),
                    file_number=number,
                    modified_ns=status.st_mtime_ns,
                    skipped_lines=lost,
                )
            found = True
        if not found:
            broken = f" ({source.skipped_lines:,} line(s) are broken)" if source.skipped_lines else ""
            remedy = "Give a session in which the model replied."
            raise UserError(f"{path} holds no request to a model{broken}. {remedy}")
        self._read.add(inode)
        self._report_gaps(source)
        if named and read is claude_code.read and claude_code.subagent_folder(path).is_dir():
            try:
                yield from self.folder(claude_code.subagent_folder(path))
            except UserError:
                name = public_file_name(path)
                self._warn(f"Passed over the sub-agents of {name}, whose files hold no request we can read.")

    def _own(self, group: list[Session], is_asked_for: bool) -> Iterator[Session]:
        for whole, session in zip(group, self.copies.own(group), strict=True):
            # A captured preamble is the main agent's. Only Codex gives its sub-agents the same tools.
            is_main = not whole.subagent or whole.agent == CODEX.name or (is_asked_for and whole is group[0])
            if session.requests:
                yield completed(session, self._preamble if is_main else None, whole)

    def _report_gaps(self, source: Source) -> None:
        name = public_text(source.path.name)
        if lost := source.skipped_lines:
            self._warn(f"Skipped {lost:,} unreadable line(s) of {name}, so its prompts may be too short.")
        for what, number in (+source.gaps).items():
            self._warn(f"Read {name} without {number:,} {what}, so its prompts may not be as they were sent.")


def _status(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def session_files(folder: Path) -> list[Path]:
    """Leaves out what belongs to another file: the pieces of a store, and gptme's views and branches."""

    @cache
    def holds_pieces(parent: Path) -> bool:
        if parent == folder:
            return False
        if opencode_store.is_file_store(parent.parent):
            return parent.name != "session"
        is_gptme = (
            parent.name in ("views", "branches", "files") and (parent.parent / gptme.MAIN_LOG).is_file()
        )
        return is_gptme or holds_pieces(parent.parent)

    def is_piece(path: Path) -> bool:
        is_gptme = (
            path.name in ("events.jsonl", "compaction.jsonl") and path.with_name(gptme.MAIN_LOG).is_file()
        )
        return is_gptme or path.name.endswith(".meta.json") or holds_pieces(path.parent)

    return [path for path in files_under(folder, _SUFFIXES) if not is_piece(path)]


def public_file_name(path: Path) -> str:
    """A name that is safe to publish, and that would give the file's sessions the names they have."""
    suffix = next((suffix for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), ".jsonl")
    return _public_stem(path) + suffix


def _public_stem(path: Path) -> str:
    stem = Path(path.stem).stem if path.suffix.lower() == ".zst" else path.stem
    plain = re.sub(r"[^\w.-]+", "-", public_text(stem)).strip("-.")[:80]
    # Again, so that a file which is given this name keeps it.
    return public_text(plain).strip("-.")[:80] or "session"


class _Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._candidates: dict[str, Iterator[str]] = {}

    def unique(self, path: Path) -> str:
        base = _public_stem(path)
        candidates = self._candidates.setdefault(base, chain([base], (f"{base}-{n}" for n in count(2))))
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name
