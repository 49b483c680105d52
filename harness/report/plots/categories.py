"""The colour of each part of a prompt, which is the same in every plot and run."""

from collections.abc import Iterable, Mapping, Sequence

from matplotlib.artist import Artist
from matplotlib.patches import Patch

from harness.report.labels import category_label
from harness.report.plots import style

# In the order of their bars. The preamble has colours, and the conversation greys.
_COLOURS = {
    "system_prompt": style.BLUE,
    "instruction_files": style.SKY,
    "skills": style.GREEN,
    "builtin_tools": style.ORANGE,
    "custom_tools": style.RED,
    "mcp_tools": style.PINK,
    "extensions": style.INDIGO,
    "padding": style.YELLOW,
    "template": style.WINE,
    "stand_in": "#C9B98A",
    "user": "#444444",
    "assistant": "#888888",
    "tool_results": "#C8C8C8",
}

CONVERSATION = ("user", "assistant", "tool_results")

Sizes = Mapping[str, int]
"""Tokens by category."""


def colour_of(category: str) -> str:
    return _COLOURS.get(category, style.INK)


def present(prompts: Iterable[Sizes]) -> list[str]:
    found = dict.fromkeys(category for sizes in prompts for category, tokens in sizes.items() if tokens)
    return [category for category in {**_COLOURS, **found} if category in found]


def parts_of(sizes: Sizes) -> list[tuple[int, str]]:
    return [(sizes[category], colour_of(category)) for category in present([sizes])]


def legend_of(prompts: Sequence[Sizes]) -> dict[str, Artist]:
    return {category_label(category): Patch(color=colour_of(category)) for category in present(prompts)}
