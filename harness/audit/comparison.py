"""Two setups side by side."""

from dataclasses import dataclass

from harness.audit.at_rest import AtRest, Part


@dataclass(frozen=True)
class Pair:
    name: str
    tokens: int
    against_tokens: int

    @property
    def change_tokens(self) -> int:
        return self.against_tokens - self.tokens


@dataclass(frozen=True)
class Comparison:
    session: str
    total: Pair
    categories: list[Pair]
    sections: list[Pair]
    tools: list[Pair]
    """Only the sections and tools that differ."""

    @classmethod
    def of(cls, own: AtRest, other: AtRest) -> "Comparison":
        return cls(
            other.session,
            Pair("total", own.total_tokens, other.total_tokens),
            _pairs(own.categories, other.categories),
            _changed(own.sections, other.sections),
            _changed(own.tools, other.tools),
        )


def _pairs(own: dict[str, int], other: dict[str, int]) -> list[Pair]:
    return [Pair(name, own.get(name, 0), other.get(name, 0)) for name in own | other]


def _changed(own: list[Part], other: list[Part]) -> list[Pair]:
    pairs = _pairs({part.name: part.tokens for part in own}, {part.name: part.tokens for part in other})
    return sorted((pair for pair in pairs if pair.change_tokens), key=lambda pair: -abs(pair.change_tokens))
