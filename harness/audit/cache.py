"""Hit rates, breaks by cause, and how often each part of the preamble was really prefilled."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.audit.breaks import Break, Cause, break_at
from harness.audit.replay import Sizes, Turn
from harness.prompts.renderer import Renderer
from harness.prompts.spans import TEMPLATE, Owner, preamble_spans
from harness.sessions.model import Message, Preamble


@dataclass(frozen=True)
class CauseTotal:
    cause: Cause
    section: str
    breaks: int
    reread_tokens: int
    worst: Break


@dataclass(frozen=True)
class CacheUse:
    prompt_tokens: int
    prefilled_tokens: int
    token_hit_rate: float | None
    request_hit_rate: float | None
    """Of the requests that follow another, those that read nothing again."""
    causes: list[CauseTotal]
    breaks: list[Break]


class CacheTally:
    def __init__(self) -> None:
        self.breaks: list[Break] = []
        self.sends: Counter[Owner] = Counter()
        self.reads: Counter[Owner] = Counter()
        """Avoidable breaks are left out. They are a cut of their own, and nothing is saved twice."""

    def add(self, session: str, turns: list[Turn], added: Mapping[Message, int], renderer: Renderer) -> None:
        for preamble, requests in Counter(turn.request.preamble for turn in turns).items():
            self.sends.update(dict.fromkeys(_owners(preamble), requests))
        for turn in turns:
            preamble = turn.request.preamble
            if turn.previous is None:
                self.reads.update(_owners(preamble))
            elif found := break_at(turn, session, added, renderer):
                self.breaks.append(found)
                if not found.avoidable and turn.shared_tokens < renderer.preamble_tokens(preamble):
                    spans = preamble_spans(renderer, preamble)
                    reread = {(s.category, s.name) for s in spans if s.end > turn.shared_tokens}
                    self.reads.update(reread & _owners(preamble))

    def finding(self, sessions: Sequence[Sizes]) -> CacheUse:
        prompt = sum(int(session.prompt_tokens.sum()) for session in sessions)
        shared = sum(int(session.shared_tokens.sum()) for session in sessions)
        followers = sum(len(session.prompt_tokens) - 1 for session in sessions)
        groups = defaultdict(list)
        for found in self.breaks:
            groups[found.cause, found.section].append(found)
        causes = [
            CauseTotal(*key, len(group), sum(map(_reread, group)), max(group, key=_reread))
            for key, group in groups.items()
        ]
        return CacheUse(
            prompt,
            prompt - shared,
            shared / prompt if followers else None,
            1 - len(self.breaks) / followers if followers else None,
            sorted(causes, key=_reread, reverse=True),
            self.breaks,
        )


def _reread(found: Break | CauseTotal) -> int:
    return found.reread_tokens


def _owners(preamble: Preamble) -> set[Owner]:
    if preamble.inferred:
        return set()
    sections = ((section.category, section.name) for section in preamble.sections)
    return {TEMPLATE, *sections, *((tool.category, tool.name) for tool in preamble.tools)}
