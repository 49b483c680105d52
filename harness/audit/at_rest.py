"""The window before the user's first word."""

from collections import Counter
from dataclasses import dataclass

from harness.audit.newest import Sighting
from harness.prompts.renderer import Renderer
from harness.prompts.spans import Owner, preamble_bytes, preamble_spans, tokens_by_owner
from harness.sessions.model import Preamble

STAND_IN = "stand_in"


@dataclass(frozen=True)
class Part:
    name: str
    category: str
    tokens: int
    bytes: int

    @property
    def owner(self) -> Owner:
        return self.category, self.name


@dataclass(frozen=True)
class AtRest:
    session: str
    request: int
    inferred: bool
    estimated_tokens: int | None
    total_tokens: int
    total_bytes: int | None
    categories: dict[str, int]
    sections: list[Part]
    """With the template's overhead, so that sections and tools sum to the total."""
    tools: list[Part]

    @classmethod
    def of(cls, sighting: Sighting, renderer: Renderer) -> "AtRest":
        preamble, where = sighting.preamble, (sighting.session, sighting.request)
        if preamble.inferred:
            total = renderer.preamble_tokens(preamble) + unrecorded_tokens(preamble, renderer)
            return cls(*where, True, preamble.estimated_tokens, total, None, {STAND_IN: total}, [], [])
        tokens = tokens_by_owner(preamble_spans(renderer, preamble))
        sizes = preamble_bytes(renderer, preamble)
        parts = [Part(owner[1], owner[0], tokens[owner], sizes[owner]) for owner in {**sizes, **tokens}]
        categories: Counter[str] = Counter()
        for part in parts:
            categories[part.category] += part.tokens
        of_tools = {(tool.category, tool.name) for tool in preamble.tools}
        return cls(
            *where,
            inferred=False,
            estimated_tokens=None,
            total_tokens=tokens.total(),
            total_bytes=sizes.total(),
            categories=dict(categories.most_common()),
            sections=[part for part in parts if part.owner not in of_tools],
            tools=[part for part in parts if part.owner in of_tools],
        )


def unrecorded_tokens(preamble: Preamble, renderer: Renderer) -> int:
    """How much larger than a stand-in the real preamble was, going by recorded usage."""
    if not preamble.estimated_tokens:
        return 0
    return max(0, preamble.estimated_tokens - renderer.preamble_tokens(preamble))
