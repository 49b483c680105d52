"""The window before the user's first word."""

from collections import Counter
from dataclasses import dataclass

from harness.audit.newest import Sighting
from harness.prompts.renderer import Renderer
from harness.prompts.spans import Owner, preamble_bytes, preamble_spans, tokens_by_owner
from harness.sessions.model import Preamble
from harness.sessions.stand_in import recorded_part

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
    """With the template's overhead, so that sections and tools sum to the total. Of a stand-in, only
    those that were recorded."""
    tools: list[Part]

    @classmethod
    def of(cls, sighting: Sighting, renderer: Renderer) -> "AtRest":
        preamble, recorded = sighting.preamble, recorded_part(sighting.preamble)
        tokens = tokens_by_owner(preamble_spans(renderer, preamble))
        sizes = preamble_bytes(renderer, preamble)
        parts = [Part(owner[1], owner[0], tokens[owner], sizes[owner]) for owner in {**sizes, **tokens}]
        of_tools = {(tool.category, tool.name) for tool in recorded.tools}
        if preamble.inferred:
            known = of_tools | {(section.category, section.name) for section in recorded.sections}
            parts = [part for part in parts if part.owner in known]
        total_tokens = tokens.total() + unrecorded_tokens(preamble, renderer)
        categories: Counter[str] = Counter()
        for part in parts:
            categories[part.category] += part.tokens
        rest = {STAND_IN: total_tokens - categories.total()} if preamble.inferred else {}
        return cls(
            sighting.session,
            sighting.request,
            preamble.inferred,
            preamble.estimated_tokens,
            total_tokens,
            total_bytes=None if preamble.inferred else sizes.total(),
            categories=dict(categories.most_common()) | rest,
            sections=[part for part in parts if part.owner not in of_tools],
            tools=[part for part in parts if part.owner in of_tools],
        )


def unrecorded_tokens(preamble: Preamble, renderer: Renderer) -> int:
    """How much larger than a stand-in the real preamble was, going by recorded usage."""
    if not preamble.estimated_tokens:
        return 0
    return max(0, preamble.estimated_tokens - renderer.preamble_tokens(preamble))
