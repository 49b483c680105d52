"""Keeps what changes in the system text from breaking the cache for all that follows it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from harness.context.exchanges import with_messages_replaced, with_text
from harness.sessions.model import Message, Preamble, Request, Section
from harness.tools.names import words_of

_CLOCK_LINE = re.compile(
    r"^(?=.{0,80}\b(?:date|time|timestamp|today|now)\b)"
    r".{0,120}?(?:\d{4}[-/.]\d\d[-/.]\d\d|\d\d?:\d\d|\b20\d\d\b|\b1\d{9}).{0,80}$\n?",
    re.I | re.M,
)
_LIVE_WORDS = {"status", "git", "todo", "todos"}
"""In the names of sections that an agent's author knows will change."""


def with_changing_last(requests: Sequence[Request]) -> Iterator[Request]:
    """Lines that give the time and sections of live state go last from the start, others once changed."""
    split = cache(_without_clock)

    @cache
    def ordered(preamble: Preamble, changing: frozenset[str]) -> Preamble:
        steady = sorted((split(s)[0] for s in preamble.sections), key=lambda s: s.name in changing)
        clock = "\n".join(line for section in preamble.sections for line in split(section)[1])
        sections = (
            *(s for s in steady if s.text),
            *([Section("clock", "system_prompt", clock)] * bool(clock)),
        )
        reordered = replace(preamble, sections=sections)
        return preamble if reordered.system_text == preamble.system_text else reordered

    def steady_texts(request: Request) -> dict[str, str]:
        return {section.name: split(section)[0].text for section in request.preamble.sections[::-1]}

    first = steady_texts(requests[0])
    changing = frozenset(name for name in first if _LIVE_WORDS.intersection(words_of(name)))
    for request in requests:
        changing |= {name for name, text in steady_texts(request).items() if text != first.get(name)}
        yield replace(request, preamble=ordered(request.preamble, changing))


def with_changes_appended(requests: Sequence[Request]) -> list[Request]:
    """The system text stays as first sent. Its new lines are added to the newest message, and stay there."""
    frozen = cache(lambda tools: replace(requests[0].preamble, tools=tools))
    updated: dict[Message, Message] = {}
    told = requests[0].preamble
    for request in requests:
        # A request that adds no message has nowhere to put the news, so the next one carries it.
        if request.preamble is not told and request.added:
            known = set(told.system_text.splitlines())
            if new := [line for line in request.preamble.system_text.splitlines() if line not in known]:
                last = request.added[-1]
                updated[last] = with_text(last, "\n".join((last.text, "", "[System update]", *new)))
            told = request.preamble
    requests = with_messages_replaced(requests, updated)
    return [replace(request, preamble=frozen(request.preamble.tools)) for request in requests]


def _without_clock(section: Section) -> tuple[Section, list[str]]:
    lines = [line.rstrip("\n") for line in _CLOCK_LINE.findall(section.text)]
    return replace(section, text=_CLOCK_LINE.sub("", section.text).rstrip("\n")) if lines else section, lines
