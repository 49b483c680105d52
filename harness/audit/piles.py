"""Which tools can go, and the three piles that a preamble's tokens fall into."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.audit.at_rest import AtRest, Part
from harness.audit.tools import ToolCost

Pile = Literal["unused", "trimmable", "fixed"]
_FIXED = ("template", "system_prompt", "builtin_tools")


@dataclass(frozen=True)
class Removable:
    """Names of tools. With all of them gone, the agent can still do every core job that it could."""

    twins: list[str]
    """Never called, and a tool that stays does the job."""
    unused: list[str]
    """Never called, and nothing that stays does the job."""

    @classmethod
    def of(cls, tools: Sequence[ToolCost], twins: Sequence[Sequence[str]]) -> "Removable":
        # A few sessions can go by without a new file, and the next one then needs `write`.
        unused = {tool.name for tool in tools if tool.unused and not tool.core}
        by_name, spare = {tool.name: tool for tool in tools}, []
        for names in twins:
            if not unused.issuperset(names):
                group = sorted((by_name[name] for name in names if name in by_name), key=_claim_to_stay)
                spare += [tool.name for tool in group[1:] if not tool.calls]
                unused.difference_update(names)
        return cls(spare, [tool.name for tool in tools if tool.name in unused])

    def __contains__(self, name: str) -> bool:
        return name in self.twins or name in self.unused


def _claim_to_stay(tool: ToolCost) -> tuple[bool, int, bool, int]:
    """Least for the twin that stays."""
    return tool.category != "builtin_tools", -tool.calls, not tool.core, tool.tokens


def piles(at_rest: AtRest, removable: Removable) -> dict[Pile, dict[str, int]]:
    """The whole preamble, by pile and then by category."""
    found: dict[Pile, Counter[str]] = {"unused": Counter(), "trimmable": Counter(), "fixed": Counter()}

    def pile_of(part: Part) -> Pile:
        return "fixed" if part.category in _FIXED else "trimmable"

    for part in at_rest.sections:
        found[pile_of(part)][part.category] += part.tokens
    for part in at_rest.tools:
        found["unused" if part.name in removable else pile_of(part)][part.category] += part.tokens
    return {pile: dict(categories.most_common()) for pile, categories in found.items()}
