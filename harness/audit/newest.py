"""Of all the preambles in some sessions, the one that the user has now."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from harness.errors import UserError
from harness.sessions.model import Message, Preamble, Request, Session
from harness.sessions.reading import iter_sessions, read_preamble, session_files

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
    """Greatest for the main conversation that ended last, in the file that was written last."""

    @classmethod
    def of(cls, session: Session) -> "Sighting":
        requests = session.requests
        number, moved = 0, False
        for index, (previous, request) in enumerate(pairwise(requests), 1):
            if request.preamble is not previous.preamble:
                moved = moved_by_compaction(previous.preamble, request)
            if not moved:
                number = index
        place = session.modified_ns, session.file_number, requests[-1].position
        order = (not session.subagent, not session.abandoned, *place)
        return cls(
            requests[number].preamble,
            session.name,
            number,
            session.agent,
            session.thinks,
            session.subagent,
            order,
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


def newest_recorded(path: Path, preamble: Preamble | None, warn: Warn) -> Sighting:
    """Refuses a stand-in, even if an older session has a real preamble: that one may be out of date."""
    found = _newest(path, preamble, warn)
    if found.preamble.inferred:
        raise UserError(f"The newest session in {path} does not record its preamble. {HOW_TO_CAPTURE}")
    return found


def _newest(path: Path, preamble: Preamble | None, warn: Warn) -> Sighting:
    """Reads files from the last written back, until one is not a sub-agent's."""
    files = [path]
    if path.is_dir():
        files = sorted(
            session_files(path), key=lambda file: (file.stat().st_mtime_ns, str(file)), reverse=True
        )
    fallback = None
    for file in files:
        try:
            found = max(map(Sighting.of, sessions_in([file], preamble, warn)), key=lambda one: one.order)
        except UserError:
            if file == path:
                raise
            warn(f"Passed over {file.name}, which is newer but holds no session we can read.")
            continue
        if not found.subagent:
            return found
        fallback = fallback or found
    if fallback is None:
        remedy = "Name one of its files to see why." if files else "Give a folder that holds some."
        raise UserError(f"No sessions were found in {path}. {remedy}")
    return fallback
