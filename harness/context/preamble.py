"""Steps that change a preamble's tools or its size."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.context.condition import CannotBuild
from harness.context.filler import chars_for, filler
from harness.context.offering import without_tools
from harness.prompts.renderer import Renderer
from harness.sessions.model import Preamble, Section
from harness.tools.definition import Tool
from harness.tools.descriptions import shortened, without_field_descriptions

_SIZE_TOLERANCE = 0.01
# What a user would cut first comes first.
_TRIM_ORDER = ("padding", "extensions", "mcp_tools", "skills", "instruction_files", "system_prompt")


def with_tool_count(
    preamble: Preamble, number: int, calls: Counter[str], pool: Sequence[Tool], seed: int
) -> Preamble:
    """Keep the called tools, then the session's other tools, then fill from the pool.

    For one seed a smaller set is part of every larger one, so counts differ only by the added tools.
    """
    called = [tool for tool in preamble.tools if tool.name in calls]
    if number < len(called):
        raise CannotBuild(f"the session calls {len(called)} tools, more than tool_count = {number}")
    names = {tool.name for tool in preamble.tools}
    own = _shuffled([tool for tool in preamble.tools if tool.name not in calls], seed)
    others = [tool for tool in _shuffled(pool, seed) if tool.name not in names and tool.name not in calls]
    if number > len(preamble.tools) + len(others):
        raise CannotBuild(
            f"only {len(preamble.tools) + len(others)} tools are at hand; give more with --tools"
        )
    kept = set((called + own)[:number])
    fewer = without_tools(preamble, {tool.name for tool in preamble.tools if tool not in kept})
    return replace(fewer, tools=(*fewer.tools, *others[: number - len(kept)]))


def with_descriptions(preamble: Preamble, mode: str, given: Sequence[Tool]) -> Preamble:
    """`given` are the user's own definitions, for the mode `file`."""
    by_name = {tool.name: tool for tool in given}
    if mode == "file" and by_name.keys().isdisjoint(tool.name for tool in preamble.tools):
        raise CannotBuild("--tools gives none of the offered tools another definition")
    changes: dict[str, Callable[[Tool], Tool]] = {
        "shortened": shortened,
        "no_fields": without_field_descriptions,
        "file": lambda tool: replace(by_name.get(tool.name, tool), category=tool.category),
    }
    return replace(preamble, tools=tuple(map(changes[mode], preamble.tools)))


def with_size(
    preamble: Preamble, target_tokens: int, renderer: Renderer, seed: int, last: tuple[Section, ...] = ()
) -> Preamble:
    """Trim or pad the text until the whole preamble is the target size. `last` is kept whole."""
    resized = nearest_size(preamble, target_tokens, renderer, seed, last)
    reached_tokens = renderer.preamble_tokens(resized)
    if abs(reached_tokens - target_tokens) > _SIZE_TOLERANCE * target_tokens:
        raise CannotBuild(
            f"its {len(preamble.tools)} tools and the template take {reached_tokens:,} tokens, "
            f"so the preamble cannot be {target_tokens:,}"
        )
    return resized


def nearest_size(
    preamble: Preamble, target_tokens: int, renderer: Renderer, seed: int, last: tuple[Section, ...] = ()
) -> Preamble:
    by_worth = sorted(preamble.sections, key=lambda section: -_TRIM_ORDER.index(section.category))

    def of_length(chars: int) -> Preamble:
        # At least one character, since templates put a default of their own in place of an empty system text.
        chars, kept = max(chars, 1), {}
        for section in by_worth:
            kept[section] = section.text[:chars]
            chars -= len(kept[section])
        sections = [replace(section, text=kept[section]) for section in preamble.sections if kept[section]]
        if chars:
            sections.append(Section("padding", "padding", filler(chars, seed)))
        return replace(preamble, sections=(*sections, *last))

    return of_length(chars_for(target_tokens, lambda chars: renderer.preamble_tokens(of_length(chars))))


def _shuffled(tools: Sequence[Tool], seed: int) -> list[Tool]:
    return random.Random(seed).sample(list(tools), len(tools))
