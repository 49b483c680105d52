"""What each cache state does: to the preamble, and to the cache between requests."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from typing import Literal

from harness.context.condition import CacheState, Condition
from harness.context.filler import sized_filler
from harness.prompts.renderer import Renderer
from harness.sessions.model import Message, Preamble, Request, Section

Event = Literal["clear", "prime", "restart", "model_switch", "subagent", "disk"]

_DEFAULT_EVERY_REQUESTS = 5
_SUBAGENT_TOKENS = 2048
_AT_START: dict[CacheState, tuple[Event, ...]] = {"warm": ("prime",), "disk": ("prime", "disk")}
_RECURRING: dict[CacheState, Event] = {
    "restart": "restart", "model_switch": "model_switch", "subagent": "subagent", "disk": "disk"
}  # fmt: skip


def events_before(turn: int, turns: int, condition: Condition) -> tuple[Event, ...]:
    if turn == 0 or condition.cache == "cold":
        return ("clear", *_AT_START.get(condition.cache, ()))
    # Even a short session should meet the event that it is there to measure.
    every = condition.cache_event_every or max(1, min(_DEFAULT_EVERY_REQUESTS, turns // 2))
    return (_RECURRING[condition.cache],) if condition.cache in _RECURRING and turn % every == 0 else ()


def clock_section(turn: int) -> Section:
    now = datetime(2027, 1, 1, 9) + timedelta(seconds=37 * turn)
    return Section("clock", "system_prompt", f"Current time: {now:%Y-%m-%d %H:%M:%S}")


def with_ticking_clock(requests: Sequence[Request]) -> list[Request]:
    """Advance the clock in the system text on every request."""

    def at(preamble: Preamble, turn: int) -> Preamble:
        sections = (clock_section(turn) if s.text == clock_section(0).text else s for s in preamble.sections)
        return replace(preamble, sections=tuple(sections))

    return [replace(r, preamble=at(r.preamble, r.position)) for r in requests]


def with_config_edit(requests: Sequence[Request]) -> list[Request]:
    """From the middle request on, send the preamble with an edited instruction file."""
    edited, middle = cache(_edited), max(1, len(requests) // 2)
    return [*requests[:middle], *(replace(r, preamble=edited(r.preamble)) for r in requests[middle:])]


def _edited(preamble: Preamble) -> Preamble:
    """Swap the halves of the instruction file, or else of the last section, which keeps the size."""
    if not preamble.sections:
        return replace(preamble, sections=(Section("edit", "instruction_files", "Be brief."),))
    files = [section for section in preamble.sections if section.category == "instruction_files"]
    target = (files or preamble.sections)[-1]
    first, space, rest = target.text[len(target.text) // 2 :].partition(" ")
    text = rest + space + target.text[: len(target.text) // 2] + first
    changed = replace(target, text=text if text != target.text else f"{text}.")
    return replace(preamble, sections=tuple(changed if s is target else s for s in preamble.sections))


def subagent_request(turn: int, window_tokens: int, renderer: Renderer) -> Request:
    """Another conversation, with a system text of its own."""
    size_tokens = min(_SUBAGENT_TOKENS, window_tokens // 8)
    system = Section("system", "system_prompt", "As a sub-agent, do the one task below and report back.")
    task = Message("user", sized_filler(size_tokens, renderer.text_tokens, f"task {turn}"))
    return Request(Preamble((system,), ()), (task,), Message("assistant", "Done. Nothing needs to change."))
