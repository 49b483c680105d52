"""Puts twins beside or in place of their originals, and keeps history from giving the answer away."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, lru_cache

from harness.context.condition import CannotBuild, Condition
from harness.context.controls import with_unrelated
from harness.context.offering import with_replacements, with_tools, without_tools
from harness.prompts.renderer import Renderer
from harness.sessions.model import Message, Preamble, Request, ToolCall
from harness.tools.definition import Tool
from harness.tools.finding import find_twins
from harness.tools.parameters import parameter_names
from harness.tools.twins import make_twins


@lru_cache(maxsize=64)
def own_twins(tools: tuple[Tool, ...]) -> dict[Tool, str]:
    """The twins in a user's list, each with the name of its original: the built-in, or else the first."""
    found: dict[Tool, str] = {}
    for group in find_twins(tools):
        original = min(group, key=lambda tool: tool.category != "builtin_tools")
        found |= {tool: original.name for tool in group if tool is not original}
    return found


def originals_of(recorded: Preamble, offered: Preamble) -> dict[str, str]:
    """Every twin's name, the user's or ours, to the name of its original."""
    own = {tool.name: original for tool, original in own_twins(recorded.tools).items()}
    made = {tool.name: own.get(tool.twin_of, tool.twin_of) for tool in offered.tools if tool.twin_of}
    return own | made


def check_twins(preambles: Collection[Preamble], condition: Condition) -> None:
    """Refuses a condition that could change none of a session's preambles."""
    if condition.own_twins and not any(own_twins(preamble.tools) for preamble in preambles):
        raise CannotBuild("no twins were found among the session's own tools")
    if condition.duplicate_tools and not any(preamble.tools for preamble in preambles):
        raise CannotBuild("the session offers no tool to duplicate")
    replaces = condition.duplicate_tools and condition.twin_placement == "replace"
    if replaces and condition.twin_kind == "near_miss":
        raise CannotBuild("a near miss cannot replace a tool, since it does not do its job")


def with_own_twins(preamble: Preamble, condition: Condition, renderer: Renderer) -> Preamble:
    twins = own_twins(preamble.tools)
    if not twins:
        return preamble
    if condition.own_twins == "replace":
        return with_replacements(preamble, twins)
    alone = without_tools(preamble, {tool.name for tool in twins})
    if condition.own_twins == "control":
        return with_unrelated(alone, twins, preamble, renderer)
    return alone if condition.own_twins == "removed" else preamble


def with_made_twins(
    preamble: Preamble, condition: Condition, calls: Counter[str], renderer: Renderer
) -> Preamble:
    """Twins of the most called tools."""
    if not preamble.tools:
        return preamble
    originals = sorted(preamble.tools, key=lambda tool: -calls[tool.name])
    made = make_twins(originals, condition.duplicate_tools, preamble.tools, condition.twin_kind)
    twins = {tool: tool.twin_of or tool.near_miss_of or "" for tool in made}
    beside = with_tools(preamble, twins)
    if condition.twin_placement == "control":
        return with_unrelated(preamble, twins, beside, renderer)
    return with_replacements(beside, twins) if condition.twin_placement == "replace" else beside


def with_balanced_history(
    recorded: Sequence[Request], requests: Sequence[Request], include_own: bool
) -> list[Request]:
    """Earlier calls take turns among the offered tools that do their job."""
    uses: Counter[str] = Counter()
    balanced: dict[Message, Message] = {}

    @cache
    def router(before: Preamble, after: Preamble) -> Callable[[ToolCall], ToolCall]:
        made = {tool.name: tool.twin_of for tool in after.tools if tool.twin_of}
        originals = originals_of(before, after) if include_own else made
        by_job = defaultdict(list)
        for tool in after.tools:
            by_job[originals.get(tool.name, tool.name)].append(tool)

        def route(call: ToolCall) -> ToolCall:
            job = originals.get(call.name, call.name)
            if not (tools := by_job.get(job)):
                return call
            uses[job] += 1
            return _addressed_to(call, tools[(uses[job] - 1) % len(tools)])

        return route

    def rewritten(message: Message, route: Callable[[ToolCall], ToolCall]) -> Message:
        if message.calls and message not in balanced:
            calls = tuple(map(route, message.calls))
            balanced[message] = message if calls == message.calls else replace(message, calls=calls)
        return balanced.get(message, message)

    result = []
    for before, request in zip(recorded, requests, strict=True):
        route = router(before.preamble, request.preamble)
        # A task's answer joins no history, so it must not use up a turn.
        replied = request.reply if request.acceptable is None else None
        result.append(
            replace(
                request,
                messages=tuple(rewritten(message, route) for message in request.messages),
                added=tuple(rewritten(message, route) for message in request.added),
                reply=rewritten(replied, route) if replied else request.reply,
            )
        )
    return result


def _addressed_to(call: ToolCall, tool: Tool) -> ToolCall:
    if call.name == tool.name:
        return call
    names = tool.renamed_parameters
    if not tool.twin_of:
        # Nothing says how two of a user's schemas correspond, so unknown arguments fill the open places.
        places = parameter_names(tool)
        unknown = [name for name in call.arguments if name not in places]
        names = dict(zip(unknown, (name for name in places if name not in call.arguments), strict=False))
    return ToolCall(call.id, tool.name, {names.get(name, name): v for name, v in call.arguments.items()})
