"""The name and colour of each part of a prompt, which are the same in every plot and run."""

from collections.abc import Iterable, Mapping, Sequence

from matplotlib.artist import Artist
from matplotlib.patches import Patch

from harness.report.plots import style

# In the order of their bars. The preamble has colours, and the conversation greys.
_LOOKS = {
    "system_prompt": ("system prompt", style.BLUE),
    "instruction_files": ("instruction files", style.SKY),
    "skills": ("skills", style.GREEN),
    "builtin_tools": ("built-in tools", style.ORANGE),
    "custom_tools": ("custom tools", style.RED),
    "mcp_tools": ("MCP tools", style.PINK),
    "extensions": ("extensions", style.INDIGO),
    "padding": ("padding", style.YELLOW),
    "template": ("template overhead", style.WINE),
    "stand_in": ("not recorded (estimated)", "#C9B98A"),
    "user": ("user", "#444444"),
    "assistant": ("assistant", "#888888"),
    "tool_results": ("tool results", "#C8C8C8"),
}

CONVERSATION = ("user", "assistant", "tool_results")

Sizes = Mapping[str, int]
"""Tokens by category."""


def name_of(category: str) -> str:
    return _LOOKS[category][0] if category in _LOOKS else category


def colour_of(category: str) -> str:
    return _LOOKS[category][1] if category in _LOOKS else style.INK


def present(prompts: Iterable[Sizes]) -> list[str]:
    found = dict.fromkeys(category for sizes in prompts for category, tokens in sizes.items() if tokens)
    return [category for category in {**_LOOKS, **found} if category in found]


def parts_of(sizes: Sizes) -> list[tuple[int, str]]:
    return [(sizes[category], colour_of(category)) for category in present([sizes])]


def legend_of(prompts: Sequence[Sizes]) -> dict[str, Artist]:
    return {name_of(category): Patch(color=colour_of(category)) for category in present(prompts)}
