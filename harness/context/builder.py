"""Composes the steps: a session and a condition to the requests that an agent would send."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from harness.context import cache_states
from harness.context.compaction import Rule
from harness.context.condition import Condition
from harness.context.fill import filled
from harness.context.helpers import Helpers
from harness.context.offering import without_tools
from harness.context.preamble import nearest_size, with_descriptions, with_size, with_tool_count
from harness.context.techniques import Techniques
from harness.context.twinning import check_twins, with_balanced_history, with_made_twins, with_own_twins
from harness.prompts.renderer import Renderer
from harness.sessions.model import Preamble, Request, Session
from harness.sessions.tasks import is_tasks
from harness.tools.definition import Tool

TOOL_AXES = ("tool_count", "without_tools", "duplicate_tools", "twin_kind", "twin_placement", "own_twins")
"""Those that decide which tools are offered."""
_PREAMBLE_AXES = ("preamble_tokens", "tool_descriptions", *TOOL_AXES)
_LATER_AXES = (
    "fill_tokens",
    "fill_kind",
    "cache_event_every",
    "cache_policy",
    "kv_bits",
    "prefill_step_tokens",
)
_EDITING_STATES = ("timestamp", "config_edit")


@dataclass(frozen=True)
class Built:
    requests: tuple[Request, ...]
    upper_bound: bool
    """A step saved something by looking at later turns."""
    embedding_seconds: float | None
    embedding_bytes: int | None
    """Both None where no step uses embeddings."""


class ContextBuilder:
    """Builds each distinct preamble and list of requests once, so that cells share their prompts."""

    def __init__(
        self,
        renderer: Renderer,
        window_tokens: int,
        tool_pool: Sequence[Tool],
        seed: int,
        helpers: Helpers | None = None,
    ) -> None:
        self._renderer = renderer
        self._window_tokens = window_tokens
        self._tool_pool = tool_pool
        self._seed = seed
        self._helpers = helpers or Helpers()
        self._calls_in = cache(_count_calls)
        self._built_for = cache(self._build)
        self._first_for = cache(self._build_first_preamble)
        self._preamble_for = cache(self._build_preamble)
        self._filled = cache(lambda rs, size, kind: tuple(filled(rs, size, kind, window_tokens, renderer)))

    def first_preamble(self, session: Session, condition: Condition) -> Preamble:
        return self._first_for(session, _prompt_axes(condition))

    def rule(self, session: Session, condition: Condition) -> Rule | None:
        # Tasks are separate conversations, with no history to manage.
        return None if is_tasks(session) else Rule.of(condition, self._window_tokens)

    def requests(self, session: Session, condition: Condition) -> tuple[Request, ...]:
        requests = self.built(session, condition).requests
        if condition.fill_tokens:
            return self._filled(requests, condition.fill_tokens, condition.fill_kind)
        return requests

    def built(self, session: Session, condition: Condition) -> Built:
        """Before the window is filled."""
        return self._built_for(session, _prompt_axes(condition))

    def _techniques(self, condition: Condition) -> Techniques:
        return Techniques(condition, self._renderer, self._window_tokens, self._helpers)

    def _offered(self, session: Session, condition: Condition, count: int | None = None) -> list[Request]:
        axes = _preamble_axes(condition)
        check_twins({request.preamble for request in session.requests}, condition)
        # From here on `position` is a request's number in its recorded session, whatever steps drop.
        return [
            replace(r, preamble=self._preamble_for(r.preamble, session, axes), position=turn)
            for turn, r in enumerate(session.requests[:count])
        ]

    def _build_first_preamble(self, session: Session, condition: Condition) -> Preamble:
        steps = self._techniques(condition)
        first = steps.before_history(self._offered(session, condition, 1), session.requests)
        return steps.with_user_steps(first)[0].preamble

    def _build(self, session: Session, condition: Condition) -> Built:
        requests = self._offered(session, condition)
        if condition.duplicate_tools or condition.own_twins:
            requests = with_balanced_history(session.requests, requests, bool(condition.own_twins))
        steps, rule, apart = self._techniques(condition), self.rule(session, condition), is_tasks(session)
        sent: list[Request] = []
        for conversation in [[request] for request in requests] if apart else [requests]:
            ready = steps.before_history(conversation, session.requests)
            sent += steps.with_history(ready, rule, may_write=not apart)
        seconds, size_bytes = steps.similarity.cost() if condition.needs_embedder else (None, None)
        # A count below the session's own keeps the tools that it is going to call.
        count = condition.tool_count
        picks_tools = count is not None and any(len(r.preamble.tools) > count for r in session.requests)
        upper_bound = picks_tools or len(sent) < len(requests)
        return Built(tuple(steps.with_user_steps(sent)), upper_bound, seconds, size_bytes)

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
    return Counter(call.name for call in session.history_calls())


def _preamble_axes(condition: Condition) -> Condition:
    """The condition without the axes that leave the preamble alone."""
    axes = (*_PREAMBLE_AXES, "cache") if condition.cache == "timestamp" else _PREAMBLE_AXES
    return Condition(**{axis: getattr(condition, axis) for axis in axes})


def _prompt_axes(condition: Condition) -> Condition:
    """The condition without the axes that change no request, or only its fill."""
    unused = _LATER_AXES if condition.cache in _EDITING_STATES else (*_LATER_AXES, "cache")
    return condition.model_copy(update={axis: Condition.model_fields[axis].default for axis in unused})
