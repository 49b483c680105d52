"""Of all the preambles in some sessions, the one that the user has now."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from harness.errors import UserError
from harness.sessions.model import Message, Preamble, Request, Session
from harness.sessions.reading import session_files, iter_sessions, read_preamble

HOW_TO_CAPTURE = "Capture a request with `preamble-bench record`, and give it with --preamble."
Warn = Callable[[str], None]


@dataclass(frozen=True)
class Sighting:
    """The last preamble of a session."""

    preamble: Preamble
    session: str
    request: int
    agent: str
    thinks: bool
    subagent: bool
    order: tuple[int, ...]
    """Greatest for the main conversation that ended last in its file."""

    @classmethod
    def of(cls, session: Session) -> "Sighting":
        requests = session.requests
        number, moved = 0, False
        for index, (previous, request) in enumerate(pairwise(requests), 1):
            if request.preamble is not previous.preamble:
                moved = moved_by_compaction(previous.preamble, request)
            if not moved:
                number = index
        thinks = any(request.reply and request.reply.reasoning for request in requests)
        order = (not session.subagent, not session.abandoned, session.file_number, requests[-1].position)
        return cls(
            requests[number].preamble, session.name, number, session.agent, thinks, session.subagent, order
        )


def moved_by_compaction(before: Preamble, request: Request) -> bool:
    """On compacting, Codex moves the end of its preamble into the history. It is sent all the same."""
    if not request.compaction or len(request.preamble.sections) >= len(before.sections):
        return False
    return before.system_text.startswith(request.preamble.system_text)


def sessions_in(paths: Sequence[Path], preamble: Preamble | None, warn: Warn) -> Iterator[Session]:
    """As `iter_sessions`, but one file may also be a captured request that holds no message."""
    sessions = iter_sessions(paths, preamble, warn)
    try:
        first = next(sessions, None)
    except UserError:
        first = _bare_capture(paths[0]) if len(paths) == 1 and paths[0].is_file() else None
        if first is None:
            raise
    if first is None:
        raise UserError(f"{paths[0]} holds no request to a model. Give a session in which the model replied.")
    return chain([first], sessions)


def _bare_capture(path: Path) -> Session | None:
    try:
        preamble = read_preamble(path)
    except UserError:
        return None
    # Templates want a user's message. And tools with no system text are a list, which nothing shows was sent.
    opening = (Message("user", ""),)
    return Session(path.stem, (Request(preamble, opening, None, opening),)) if preamble.sections else None


def newest(paths: Sequence[Path], preamble: Preamble | None, warn: Warn, recorded: bool = False) -> Sighting:
    """Reads files from the last written back, passing over sub-agents, and if `recorded` stand-ins."""
    files = [file for path in paths for file in (session_files(path) if path.is_dir() else [path])]
    if len(files) > 1:
        files.sort(key=lambda file: (file.stat().st_mtime_ns, file), reverse=True)
    fallback = None
    for file in files:
        try:
            found = max(map(Sighting.of, sessions_in([file], preamble, warn)), key=lambda one: one.order)
        except UserError:
            if file in paths:
                raise
            warn(f"Passed over {file.name}, which is newer but holds no session we can read.")
            continue
        if not (found.subagent or (recorded and found.preamble.inferred)):
            return found
        fallback = found if fallback is None or fallback.subagent > found.subagent else fallback
    if fallback is None:
        raise UserError(f"No sessions were found in {paths[0]}. Name one of its files to see why.")
    return fallback


def newest_recorded(path: Path, preamble: Preamble | None, warn: Warn) -> Sighting:
    """Refuses a stand-in, even if an older session has a real preamble: that one may be out of date."""
    found = newest([path], preamble, warn)
    if found.preamble.inferred:
        raise UserError(f"The newest session in {path} does not record its preamble. {HOW_TO_CAPTURE}")
    return found
