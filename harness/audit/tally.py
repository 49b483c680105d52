"""Adds up the sessions, keeping none of them."""

from collections.abc import Callable, Iterable

from harness.audit.added import added_tokens
from harness.audit.cache import CacheTally
from harness.audit.counting import Counting
from harness.audit.newest import Sighting, Warn
from harness.audit.oversize import OversizeTally
from harness.audit.replay import Sizes, turns_of
from harness.audit.replies import ReplyTally
from harness.audit.results import ResultTally
from harness.audit.tools import ToolTally
from harness.prompts.template import TemplateRefusal
from harness.sessions.doubles import Doubles
from harness.sessions.model import Session


class Tally:
    def __init__(self, counting: Counting, window_tokens: int) -> None:
        self.tools, self.cache = ToolTally(), CacheTally()
        self.replies, self.results = ReplyTally(), ResultTally()
        self.oversize = OversizeTally(window_tokens)
        self.sessions: list[Sizes] = []
        self.newest: Sighting | None = None
        """A recorded preamble comes before any stand-in, but a main agent's before any sub-agent's."""
        self.preambles: set[int] = set()
        self.skipped_lines = self.side_requests = self.abandoned = self.refused = self.doubles = 0
        self._counting = counting

    @property
    def peak_tokens(self) -> int:
        return max(session.peak_tokens for session in self.sessions)

    def sight(self, session: Session) -> Sighting:
        """Takes note of its preambles, and counts nothing else."""
        sighting = Sighting.of(session)
        self.newest = max(
            self.newest or sighting,
            sighting,
            key=lambda one: (not one.subagent, not one.preamble.inferred, one.order),
        )
        recorded = {request.preamble for request in session.requests if not request.preamble.inferred}
        self.preambles.update(hash((p.system_text, repr(p.tools))) for p in recorded)
        return sighting

    def add(self, session: Session) -> None:
        self.tools.add(session)
        self.skipped_lines += session.skipped_lines
        self.side_requests += len(session.side_requests)
        sighting = self.sight(session)
        if session.abandoned:
            self.abandoned += 1
            return
        renderer = self._counting.renderer(sighting.thinks)
        try:
            turns = turns_of(session, renderer)
        except TemplateRefusal:
            self.refused += 1
            self._counting.forget()
            return
        added = added_tokens(turns, renderer)
        self.sessions.append(Sizes.of(session.name, turns, renderer))
        self.cache.add(session.name, turns, added, renderer)
        self.replies.add(session.name, turns, renderer)
        self.results.add(session.name, turns, added)
        self.oversize.add(turns, added)
        self._counting.note_rendered(sum(len(t.prompt) - t.shared_tokens + len(t.reply) for t in turns))


def tally_of(
    read: Callable[[Warn], Iterable[Session]], counting: Counting, window_tokens: int, warn: Warn
) -> Tally:
    """Reads the sessions once, or twice if it turns out that some conversations were counted twice."""
    tally, doubles = Tally(counting, window_tokens), Doubles()
    for session in read(warn):
        tally.add(session)
        doubles.add(session)
    if not doubles.lesser:
        return tally
    tally = Tally(counting, window_tokens)
    for session in read(lambda _: None):
        if session.name in doubles.lesser:
            tally.doubles += 1
            # A short log may hold the only whole preamble.
            tally.sight(session)
        else:
            tally.add(session)
    return tally
