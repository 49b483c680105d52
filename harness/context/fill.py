"""Fills the window with an earlier exchange that names no tool, up to a chosen prompt size."""

import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from harness.context.condition import FillKind
from harness.context.filler import chars_for
from harness.prompts.renderer import Renderer
from harness.sessions.model import History, Message, Request
from harness.sessions.reading import read_sessions
from harness.shipped import DATA

# Sizes are rounded to this share of the window, so that prompts of about one length share their filler.
_STEP_SHARE = 0.02
_NOTED = Message("assistant", "Noted. What should I do?")
_LOG_LINES = (
    "INFO  gateway request {a:x} served in {b} ms from pool {c}",
    "DEBUG scheduler tick {a}, {c} jobs waiting, next lease in {b} ms",
    "WARN  cdn edge-{c} answered slowly ({b} ms), keeping route {a:x}",
    "INFO  metrics flushed {b} samples to shard {c}, batch {a}",
    "DEBUG heartbeat from node-{c} acknowledged, term {b}, index {a}",
    "INFO  mailer queued digest {a:x} for region {c}, {b} recipients",
)


def filled(
    requests: Sequence[Request], target_tokens: int, kind: FillKind, window_tokens: int, renderer: Renderer
) -> list[Request]:
    """A request that is already as long stays as it is."""
    step_tokens = max(1, round(_STEP_SHARE * window_tokens))

    @cache
    def exchange(steps: int) -> History:
        def of_length(chars: int) -> History:
            text = _code(chars) if kind == "relevant" else _logs(chars)
            return Message("user", f"For reference, here is some earlier output.\n\n{text}"), _NOTED

        def size_tokens(chars: int) -> int:
            return sum(renderer.text_tokens(message.text) for message in of_length(chars))

        return of_length(chars_for(steps * step_tokens, size_tokens)) if steps > 0 else ()

    def missing_steps(request: Request) -> int:
        return round(
            (target_tokens - len(renderer.prompt(request.preamble, request.messages).tokens)) / step_tokens
        )

    steps = renderer.checked(lambda: list(map(missing_steps, requests)))
    return [replace(r, messages=exchange(n) + r.messages) for r, n in zip(requests, steps, strict=True)]


@cache
def _coding_output() -> str:
    sessions = read_sessions([DATA / "sessions"], None, lambda _: None)
    results = (m.text for s in sessions for r in s.requests for m in r.added if m.role == "tool")
    return "\n\n".join(dict.fromkeys(results)) + "\n\n"


def _code(chars: int) -> str:
    """The source files, searches and test output of the shipped sessions, repeated if need be."""
    text = _coding_output()
    return (text * (chars // len(text) + 1))[:chars]


def _logs(chars: int) -> str:
    draw, now = random.Random(0), datetime(2027, 1, 1, 9)
    lines, size_chars = [], 0
    while size_chars < chars:
        now += timedelta(seconds=draw.randrange(4))
        numbers = {"a": draw.randrange(10**6), "b": draw.randrange(900), "c": draw.randrange(12)}
        lines.append(f"{now:%H:%M:%S} {draw.choice(_LOG_LINES).format(**numbers)}\n")
        size_chars += len(lines[-1])
    return "".join(lines)[:chars]
