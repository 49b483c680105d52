"""Of all the preambles in some sessions, the one that the user has now."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from harness.errors import UserError
from harness.sessions.model import Preamble, Request, Session
from harness.sessions.reading import iter_sessions, read_preamble

HOW_TO_CAPTURE = "Capture a request with `preamble-bench record`, and give it with --preamble."


@dataclass(frozen=True)
class Sighting:
    """The last preamble of a session."""

    preamble: Preamble
    session: str
    request: int
    thinks: bool
    order: tuple[float, ...]

    @classmethod
    def of(cls, session: Session) -> "Sighting":
        last = session.requests[-1]
        thinks = any(request.reply and request.reply.reasoning for request in session.requests)
        order = (not session.abandoned, session.file_number, last.position)
        return cls(last.preamble, session.name, len(session.requests) - 1, thinks, order)


def sessions_in(
    paths: Sequence[Path], preamble: Preamble | None, warn: Callable[[str], None]
) -> Iterator[Session]:
    """As `iter_sessions`, but one file may also be a captured request that holds no message."""
    sessions = iter_sessions(paths, preamble, warn)
    try:
        return chain([next(sessions)], sessions)
    except UserError as refusal:
        if len(paths) > 1 or not paths[0].is_file():
            raise
        try:
            return iter([Session(paths[0].stem, (Request(read_preamble(paths[0]), (), None),))])
        except UserError:
            raise refusal from None


def newest_recorded(path: Path, preamble: Preamble | None, warn: Callable[[str], None]) -> Sighting:
    """Refuses a stand-in, even if an older session has a real preamble: that one may be out of date."""
    sightings = (Sighting.of(session) for session in sessions_in([path], preamble, warn) if session.requests)
    newest = max(sightings, key=lambda sighting: sighting.order, default=None)
    if newest is None or newest.preamble.inferred:
        raise UserError(f"The newest session in {path} does not record its preamble. {HOW_TO_CAPTURE}")
    return newest
