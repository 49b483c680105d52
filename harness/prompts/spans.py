"""Which section, tool or message owns each token of a prompt."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from harness.models.markers import size_bytes
from harness.prompts import probing
from harness.prompts.edits import common_prefix_chars
from harness.prompts.renderer import Prompt, Renderer
from harness.prompts.template import Template
from harness.sessions.model import Message, Preamble
from harness.tools.definition import Tool

Owner = tuple[str, str]
"""A category and a name."""
TEMPLATE: Owner = ("template", "template")
MESSAGE_CATEGORIES = {"system": "user", "user": "user", "assistant": "assistant", "tool": "tool_results"}
_NEVER_ESCAPED = re.compile(r'[^\x00-\x1f"\\]{8,40}')


@dataclass(frozen=True)
class Span:
    category: str
    name: str
    start: int
    end: int


def preamble_spans(renderer: Renderer, preamble: Preamble) -> list[Span]:
    """Token spans that cover the preamble exactly."""
    text = renderer.preamble_prompt(preamble)
    return _in_tokens(renderer, text, _preamble_marks(renderer.template, preamble, (probing.USER,), text))


def preamble_bytes(renderer: Renderer, preamble: Preamble) -> Counter[Owner]:
    """UTF-8 bytes as the template writes them, which sum to those of the whole preamble."""
    text = renderer.preamble_prompt(preamble)
    sizes: Counter[Owner] = Counter()
    for mark in _preamble_marks(renderer.template, preamble, (probing.USER,), text):
        sizes[mark.category, mark.name] += size_bytes(text[mark.start : mark.end])
    sizes[TEMPLATE] = size_bytes(text) - sizes.total()
    return sizes


def prompt_spans(renderer: Renderer, prompt: Prompt) -> list[Span]:
    """Token spans that cover the prompt exactly. A message owns the markup that follows it."""
    text = prompt.text
    marks = _preamble_marks(renderer.template, prompt.preamble, prompt.messages, text)
    # Blank the preamble out, so that a message is not found in a tool's description.
    rest = text
    for mark in marks:
        rest = rest[: mark.start] + "\0" * (mark.end - mark.start) + rest[mark.end :]
    starts = list(_message_starts(prompt.messages, rest))
    for (message, start), (_, end) in pairwise([*starts, (probing.USER, len(text))]):
        end = min([end, *(mark.start for mark in marks if mark.start > start)])
        marks.append(Span(MESSAGE_CATEGORIES[message.role], message.role, start, end))
    return _in_tokens(renderer, text, marks)


def tokens_by_category(spans: Sequence[Span]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for span in spans:
        totals[span.category] += span.end - span.start
    return dict(+totals)


def tokens_by_owner(spans: Sequence[Span]) -> Counter[Owner]:
    totals: Counter[Owner] = Counter()
    for span in spans:
        totals[span.category, span.name] += span.end - span.start
    return totals


def _preamble_marks(
    template: Template, preamble: Preamble, messages: Sequence[Message], text: str
) -> list[Span]:
    """Character spans of the sections and tools."""
    marks = []
    position = text.find(preamble.system_text.strip())
    for section in preamble.sections:
        body = section.text.strip()
        if body and (start := text.find(body, max(position, 0))) >= 0:
            position = start + len(body)
            marks.append(Span(section.category, section.name, start, position))
    if not preamble.tools:
        return marks

    def size_chars(*tools: Tool) -> int:
        return len(template.render(Preamble((), tools), (probing.USER,)))

    # Each template writes tools its own way, so find where one more would go, and measure back from there.
    extra = replace(probing.TOOL, name="\ue000")
    longer = template.render(replace(preamble, tools=(*preamble.tools, extra)), messages)
    end = common_prefix_chars(text, longer)
    for tool in reversed(preamble.tools):
        start = end - (size_chars(tool, tool) - size_chars(tool))
        marks.append(Span(tool.category, tool.name, start, end))
        end = start
    return marks


def _message_starts(messages: Sequence[Message], text: str) -> Iterator[tuple[Message, int]]:
    position = 0
    for message in messages:
        parts = (message.reasoning, message.text, *(call.name for call in message.calls))
        if found := [place for part in parts if (place := _find(part.strip(), text, position))]:
            start, position = min(found)
            yield message, start


def _find(part: str, text: str, position: int) -> tuple[int, int] | None:
    """Where a part of a message starts, and a place that it reaches. Templates may escape it or drop it."""
    if part and (start := text.find(part, position)) >= 0:
        return start, start + len(part)
    plain = _NEVER_ESCAPED.search(part)
    if plain and (start := text.find(plain[0], position)) >= 0:
        return max(position, start - plain.start()), start - plain.start() + len(part)
    return None


def _in_tokens(renderer: Renderer, text: str, marks: list[Span]) -> list[Span]:
    """A token belongs to the span that it starts in, and what no span claims is the template's."""
    starts = renderer.tokenizer.token_starts(text)
    spans, position = [], 0
    for mark in sorted(marks, key=lambda mark: mark.start):
        start, end = (max(position, int(at)) for at in starts.searchsorted([mark.start, mark.end]))
        spans += [Span(*TEMPLATE, position, start), replace(mark, start=start, end=end)]
        position = end
    spans.append(Span(*TEMPLATE, position, len(starts)))
    return [span for span in spans if span.end > span.start]
