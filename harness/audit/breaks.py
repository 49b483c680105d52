"""Why the cache missed. Token ids say whether and where; the two requests then say why."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from harness.audit.newest import moved_by_compaction
from harness.audit.replay import Turn
from harness.prompts.renderer import Renderer
from harness.prompts.spans import MESSAGE_CATEGORIES, preamble_spans
from harness.sessions.model import Message, Preamble, Request, Section
from harness.tools.definition import Tool

Cause = Literal[
    "timestamp",
    "reordered_tools",
    "changed_tools",
    "edited_instructions",
    "edited_preamble",
    "compaction",
    "template_dropped_reasoning",
    "agent_dropped_reasoning",
    "edited_history",
    "template_rewrite",
    "retokenised",
]
_OF_RENDERING = ("template_rewrite", "retokenised")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = re.compile(
    r"\d{4}[-/.]\d\d[-/.]\d\d|\b\d\d?[/.]\d\d?[/.]\d{4}|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m\b)?"
    rf"|\b(?:\d\d? {_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?),? \d{{4}}"
    r"|\b(?:mon|tue|wed|thu|fri|sat|sun)(?:day|sday|nesday|rsday|urday)?\b|\b1\d{9}(?:\d{3})?\b",
    re.IGNORECASE,
)
_GLIMPSE_TOKENS, _GLIMPSE_CHARS = 48, 20
_REPLY_OPENING_TOKENS = 24


@dataclass(frozen=True, slots=True)
class Break:
    session: str
    request: int
    shared_tokens: int
    reread_tokens: int
    section: str
    cause: Cause
    avoidable: bool
    """Nothing changed that the model needs to know, and no compaction would have broken it anyway."""


def break_at(turn: Turn, session: str, added: Mapping[Message, int], renderer: Renderer) -> Break | None:
    request, shared = turn.request, turn.shared_tokens
    if turn.previous is None or turn.extends:
        return None
    # What a compaction or an edit removed is not read again, and what is new had to be read anyway.
    new = (message for message in turn.arrived() if not turn.was_preamble(message))
    reread_tokens = min(len(turn.cached), len(turn.prompt) - sum(added[message] for message in new)) - shared
    if reread_tokens <= 0:
        return None
    old = turn.previous.preamble
    found = (
        None if moved_by_compaction(old, request) else _in_preamble(old, request.preamble, shared, renderer)
    )
    avoidable = bool(found and found[1] in ("timestamp", "reordered_tools") and not request.compaction)
    section, cause = found or _in_history(turn.previous, turn, renderer)
    # The opening of a reply that never came is no part of the next prompt.
    if cause in _OF_RENDERING and not turn.previous.reply and reread_tokens <= _REPLY_OPENING_TOKENS:
        return None
    return Break(session, turn.number, shared, reread_tokens, section, cause, avoidable)


def _in_preamble(old: Preamble, new: Preamble, shared: int, renderer: Renderer) -> tuple[str, Cause] | None:
    if old is new or shared >= renderer.preamble_tokens(new):
        return None
    in_text, in_tools = _section_change(old.sections, new.sections), _tool_change(old.tools, new.tools)
    if not (in_text and in_tools):
        return in_text or in_tools
    # Both changed, and templates differ in which they put first.
    of_tools = {(tool.category, tool.name) for tool in new.tools}
    spans = [span for span in preamble_spans(renderer, new) if (span.category, span.name) in of_tools]
    return in_tools if spans and spans[0].start <= shared <= spans[-1].end else in_text


def _section_change(old: Sequence[Section], new: Sequence[Section]) -> tuple[str, Cause] | None:
    for before, after in zip_longest(old, new):
        if before and after and before.text == after.text:
            continue
        removed = before and before.name not in {section.name for section in new}
        section = before if removed or not after else after
        if before and after and _only_times_differ(before.text, after.text):
            return section.name, "timestamp"
        is_file = section.category == "instruction_files"
        return section.name, "edited_instructions" if is_file else "edited_preamble"
    return None


def _tool_change(old: Sequence[Tool], new: Sequence[Tool]) -> tuple[str, Cause] | None:
    before, after = ([(tool.name, repr(tool.as_openai())) for tool in tools] for tools in (old, new))
    if before == after:
        return None
    come, gone = set(after) - set(before), set(before) - set(after)
    if not (come or gone):
        return "tools", "reordered_tools"
    name = next(entry[0] for entry in (*after, *before) if entry in come or entry in gone)
    dated = _only_times_differ(repr(before), repr(after))
    return f"tools: {name}", "timestamp" if dated else "changed_tools"


def _in_history(previous: Request, turn: Turn, renderer: Renderer) -> tuple[str, Cause]:
    if turn.request.compaction:
        return "history", "compaction"
    old = (*previous.messages, previous.reply) if previous.reply else previous.messages
    agent_dropped = False
    for before, after in zip_longest(old, turn.request.messages[: len(old)]):
        if before is after:
            continue
        if after is None or _said(before) != _said(after):
            dated = after and _only_times_differ(_said(before), _said(after))
            return MESSAGE_CATEGORIES[before.role], "timestamp" if dated else "edited_history"
        agent_dropped |= before.reasoning != after.reasoning
    start = max(0, turn.shared_tokens - 2)
    lost, now = (
        renderer.tokenizer.decode(tokens[start : start + _GLIMPSE_TOKENS].ids()).rstrip("\ufffd")
        for tokens in (turn.cached, turn.prompt)
    )
    # A prompt's last blank line, say, can be other tokens once the reply follows it.
    if lost.startswith(now) or now.startswith(lost):
        return "history", "retokenised"
    openings = (message.reasoning.strip()[:_GLIMPSE_CHARS] for message in old)
    # Some templates also go back and remove the think blocks that were empty.
    if "think>" in lost or any(opening and opening in lost for opening in openings):
        return "assistant", "agent_dropped_reasoning" if agent_dropped else "template_dropped_reasoning"
    return "history", "template_rewrite"


def _said(message: Message) -> str:
    return f"{message.role} {message.text} {[(call.name, call.arguments) for call in message.calls]}"


def _only_times_differ(first: str, second: str) -> bool:
    return _TIME.sub("", first) == _TIME.sub("", second)
