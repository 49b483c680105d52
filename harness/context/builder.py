"""Composes the steps: a session and a condition to the requests that an agent would send."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from harness.context import cache_states
from harness.context.compaction import Rule, compacted
from harness.context.condition import Condition
from harness.context.preamble import nearest_size, with_size, with_tool_count, with_twins
from harness.prompts.renderer import Renderer
from harness.sessions.model import Preamble, Request, Session
from harness.tools.definition import Tool

_PREAMBLE_AXES = ("preamble_tokens", "tool_count", "duplicate_tools")


class ContextBuilder:
    """Builds each distinct preamble and list of requests once, so that cells share their prompts."""

    def __init__(self, renderer: Renderer, window_tokens: int, tool_pool: Sequence[Tool], seed: int) -> None:
        self._renderer = renderer
        self._window_tokens = window_tokens
        self._tool_pool = tool_pool
        self._seed = seed
        self._calls_in = cache(_count_calls)
        self._requests_for = cache(self._build_requests)
        self._preamble_for = cache(self._build_preamble)

    def first_preamble(self, session: Session, condition: Condition) -> Preamble:
        return self._preamble_for(session.requests[0].preamble, session, _preamble_axes(condition))

    def requests(self, session: Session, condition: Condition) -> tuple[Request, ...]:
        return self._requests_for(session, _preamble_axes(condition), Rule.of(condition, self._window_tokens))

    def _build_requests(
        self, session: Session, condition: Condition, rule: Rule | None
    ) -> tuple[Request, ...]:
        requests = [
            replace(r, preamble=self._preamble_for(r.preamble, session, condition)) for r in session.requests
        ]
        if condition.cache == "timestamp":
            requests = cache_states.with_ticking_clock(requests)
        if condition.cache == "config_edit":
            requests = cache_states.with_config_edit(requests)
        if rule:
            return self._renderer.checked(lambda: tuple(compacted(requests, rule, self._renderer)))
        return tuple(requests)

    def _build_preamble(self, preamble: Preamble, session: Session, condition: Condition) -> Preamble:
        calls = self._calls_in(session)
        if preamble.estimated_tokens:
            preamble = nearest_size(preamble, preamble.estimated_tokens, self._renderer, self._seed)
        if condition.tool_count is not None:
            preamble = with_tool_count(preamble, condition.tool_count, calls, self._tool_pool, self._seed)
        if condition.duplicate_tools:
            preamble = with_twins(preamble, condition.duplicate_tools, calls)
        clock = (cache_states.clock_section(0),) if condition.cache == "timestamp" else ()
        if condition.preamble_tokens:
            return with_size(preamble, condition.preamble_tokens, self._renderer, self._seed, clock)
        return replace(preamble, sections=preamble.sections + clock) if clock else preamble


def _count_calls(session: Session) -> Counter[str]:
    messages = (message for r in session.requests for message in (*r.added, r.reply) if message)
    return Counter(call.name for message in messages for call in message.calls)


def _preamble_axes(condition: Condition) -> Condition:
    """The condition without the axes that leave the preamble alone."""
    axes = (*_PREAMBLE_AXES, "cache") if condition.cache in ("timestamp", "config_edit") else _PREAMBLE_AXES
    return Condition(**{axis: getattr(condition, axis) for axis in axes})
