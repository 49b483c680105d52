"""Notes and summaries made only of lines copied from the history."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.context.cutting import Size, cut
from harness.context.exchanges import answered, exchanges
from harness.context.filters import ALARM
from harness.context.kinds import source_of
from harness.sessions.model import History, Message, ToolCall

HEADER = "[Extractive: lines copied from the earlier conversation. The rest is gone.]"
# Each kind of line has a share of the room, and what one leaves unused goes round again.
_SHARES = {"user": 0.45, "assistant": 0.2, "result": 0.2, "call": 0.15}
_LINE_CHARS = 200
_LINES_PER_RESULT = 2
_MAX_MISSES = 8
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|\n+")
_NUMBER = re.compile(r"\d+")
_EARLIER_LINE = re.compile(rf"^({'|'.join(_SHARES)}): .*", re.M)
_SHAPE_WORDS = 3


def extractive_note(call: ToolCall, text: str, limit_tokens: int, count_tokens: Size) -> str:
    note = f"[Extractive note on {source_of(call)}; the rest is gone]"
    return cut("\n".join((note, *_telling_lines(text, limit_tokens // 8))), limit_tokens, count_tokens)


def extractive_summary(dropped: History, limit_tokens: int, count_tokens: Size) -> str:
    """The user's first words come first, as they hold the goal; after that the newest of each kind."""
    lines = list(dict.fromkeys(_lines(dropped)))
    queues = {kind: [line for line in reversed(lines) if line.startswith(kind)] for kind in _SHARES}
    asked = queues["user"]
    queues["user"] = [line for pair in zip(asked[::-1], asked, strict=True) for line in pair]
    room_tokens = left_tokens = limit_tokens - count_tokens(HEADER)
    chosen: set[str] = set()
    for kind, share in (*_SHARES.items(), *dict.fromkeys(_SHARES, 1.0).items()):
        allowed_tokens, misses = min(left_tokens, int(share * room_tokens)), 0
        for line in (line for line in queues[kind] if line not in chosen):
            if (size_tokens := count_tokens(line) + 1) <= allowed_tokens:
                chosen.add(line)
                allowed_tokens -= size_tokens
                left_tokens -= size_tokens
            elif (misses := misses + 1) == _MAX_MISSES:
                break
    return cut("\n".join((HEADER, *(line for line in lines if line in chosen))), limit_tokens, count_tokens)


def _lines(history: History) -> Iterator[str]:
    for exchange in exchanges(history):
        yield from _said(exchange[0])
        for call, result in answered(exchange):
            yield f"call: {source_of(call)}"
            yield from (f"result: {line}" for line in _telling_lines(result.text, _LINES_PER_RESULT))


def _said(message: Message) -> Sequence[str]:
    if HEADER in message.text:
        return [found[0] for found in _EARLIER_LINE.finditer(message.text)]
    role = "assistant" if message.role == "assistant" else "user"
    return [
        f"{role}: {part.strip()[:_LINE_CHARS]}" for part in _SENTENCE_END.split(message.text) if part.strip()
    ]


def _telling_lines(text: str, count: int) -> list[str]:
    """Lines that are unlike the rest; of those, errors, then the two ends, then lines that hold a number."""
    lines = [line.strip()[:_LINE_CHARS] for line in text.splitlines() if len(line.strip()) > 1]
    shapes = [tuple(_NUMBER.sub("", line[:60]).split()[:_SHAPE_WORDS]) for line in lines]
    seen = Counter(shapes)

    def rank(at: int) -> tuple[bool, bool, bool, bool]:
        line = lines[at]
        return seen[shapes[at]] > 1, not ALARM.search(line), 0 < at < len(lines) - 1, not _NUMBER.search(line)

    return [lines[at] for at in sorted(range(len(lines)), key=rank)[:count]]
