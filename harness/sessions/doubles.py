"""One conversation that is there twice: as the agent saved it, and in a log of its requests."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.sessions.model import Session


class _Telling(NamedTuple):
    """Of two that tell one conversation, the greater is kept."""

    requests: int
    whole_preamble: bool
    by_agent: bool
    name: str


class Doubles:
    """Remembers one number for each reply."""

    def __init__(self) -> None:
        self.lesser: set[str] = set()
        """The names of the sessions to leave out."""
        self._tellings: dict[tuple[bool, int], _Telling] = {}

    def add(self, session: Session) -> None:
        if session.abandoned:
            return
        # Only a log has the rest of each request's body.
        by_agent = not any(request.settings for request in session.requests)
        whole = not session.preamble_inferred
        own = _Telling(len(session.requests), whole, by_agent, session.name)
        for history in _histories(session):
            self._tellings[by_agent, history] = own
            if other := self._tellings.get((not by_agent, history)):
                self.lesser.add(min(own, other).name)


def _histories(session: Session) -> Iterator[int]:
    """For each reply, a hash of the conversation up to its end."""
    history = 0
    for request in session.requests:
        for message in request.new_messages:
            history = hash((history, message.text, *((call.id, call.name) for call in message.calls)))
        if request.reply:
            yield history
