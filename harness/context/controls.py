"""The control for twins: as many unrelated tools, in as many tokens."""

import json
from collections.abc import Mapping
from dataclasses import replace

from harness.context.condition import CannotBuild
from harness.context.filler import chars_for, filler
from harness.context.offering import with_tools
from harness.prompts.renderer import Renderer
from harness.sessions.model import Preamble
from harness.tools.definition import Tool
from harness.tools.descriptions import shortened, without_field_descriptions
from harness.tools.finding import find_twins
from harness.tools.reading import catalogue


def with_unrelated(
    alone: Preamble, twins: Mapping[Tool, str], beside: Preamble, renderer: Renderer
) -> Preamble:
    """`alone`, with a catalogue tool for each twin, so that it is as long as `beside`."""

    def size_tokens(tool: Tool) -> int:
        return renderer.text_tokens(json.dumps(tool.as_openai()))

    candidates = {form: size_tokens(form) for tool in _unrelated(beside) for form in _forms(tool)}
    chosen: dict[Tool, str] = {}
    owed_tokens = 0
    for twin, original in twins.items():
        if not candidates:
            raise CannotBuild(f"the catalogue has too few unrelated tools to stand for {len(twins)} twins")
        owed_tokens += size_tokens(twin)
        # Never longer, where that can be helped, since a description can be padded but not the schema cut.
        best = min(candidates, key=lambda t: (candidates[t] > owed_tokens, abs(candidates[t] - owed_tokens)))
        chosen[best] = original
        owed_tokens -= candidates[best]
        candidates = {tool: tokens for tool, tokens in candidates.items() if tool.name != best.name}

    def with_descriptions_of(chars: int) -> Preamble:
        """What the template and the list in the system text add is evened out in the descriptions."""
        own_chars = sum(len(tool.description) for tool in chosen)
        tools = {}
        for number, (tool, original) in enumerate(chosen.items()):
            spare_chars = (chars - own_chars + number) // len(chosen)
            text = f"{tool.description} {filler(spare_chars, tool.name)}"
            tools[replace(tool, description=text[: max(0, len(tool.description) + spare_chars)])] = original
        return with_tools(alone, tools)

    target_tokens = renderer.preamble_tokens(beside)
    unchanged = with_tools(alone, chosen)
    if abs(renderer.preamble_tokens(unchanged) - target_tokens) <= len(chosen):
        return unchanged
    return with_descriptions_of(
        chars_for(target_tokens, lambda chars: renderer.preamble_tokens(with_descriptions_of(chars)))
    )


def _unrelated(preamble: Preamble) -> list[Tool]:
    offered = set(preamble.tools)
    related = {
        t for group in find_twins([*preamble.tools, *catalogue()]) if offered & set(group) for t in group
    }
    names = {tool.name for tool in offered}
    return [tool for tool in catalogue() if tool not in related and tool.name not in names]


def _forms(tool: Tool) -> tuple[Tool, ...]:
    return tool, shortened(tool), without_field_descriptions(shortened(tool))
