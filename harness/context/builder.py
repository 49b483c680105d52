"""Composes the steps: a session and a condition to the requests that an agent would send."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from harness.context import cache_states
from harness.context.compaction import Rule, compacted
from harness.context.condition import Condition
from harness.context.fill import filled
from harness.context.offering import without_tools
from harness.context.preamble import nearest_size, with_descriptions, with_size, with_tool_count
from harness.context.twinning import with_balanced_history, with_made_twins, with_own_twins
from harness.prompts.renderer import Renderer
from harness.sessions.model import Preamble, Request, Session
from harness.sessions.tasks import is_tasks
from harness.tools.definition import Tool

TOOL_AXES = ("tool_count", "without_tools", "duplicate_tools", "twin_kind", "twin_placement", "own_twins")
"""Those that decide which tools are offered."""
_PREAMBLE_AXES = ("preamble_tokens", "tool_descriptions", *TOOL_AXES)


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
        self._filled = cache(lambda rs, size, kind: tuple(filled(rs, size, kind, window_tokens, renderer)))

    def first_preamble(self, session: Session, condition: Condition) -> Preamble:
        return self._preamble_for(session.requests[0].preamble, session, _preamble_axes(condition))

    def rule(self, session: Session, condition: Condition) -> Rule | None:
        # Tasks are separate conversations, with no history to manage.
        return None if is_tasks(session) else Rule.of(condition, self._window_tokens)

    def requests(self, session: Session, condition: Condition) -> tuple[Request, ...]:
        requests = self._requests_for(session, _preamble_axes(condition), self.rule(session, condition))
        if condition.fill_tokens:
            return self._filled(requests, condition.fill_tokens, condition.fill_kind)
        return requests

    def _build_requests(
        self, session: Session, condition: Condition, rule: Rule | None
    ) -> tuple[Request, ...]:
        # From here on `position` is a request's number in its recorded session, whatever steps drop.
        requests = [
            replace(r, preamble=self._preamble_for(r.preamble, session, condition), position=turn)
            for turn, r in enumerate(session.requests)
        ]
        if condition.duplicate_tools or condition.own_twins:
            requests = with_balanced_history(session.requests, requests, bool(condition.own_twins))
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
        if condition.own_twins:
            preamble = with_own_twins(preamble, condition, self._renderer)
        preamble = without_tools(preamble, condition.without_tools)
        if condition.tool_count is not None:
            preamble = with_tool_count(preamble, condition.tool_count, calls, self._tool_pool, self._seed)
        if condition.tool_descriptions != "full":
            preamble = with_descriptions(preamble, condition.tool_descriptions, self._tool_pool)
        if condition.duplicate_tools:
            preamble = with_made_twins(preamble, condition, calls, self._renderer)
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
