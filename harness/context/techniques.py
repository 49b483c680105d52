"""The context-saving steps, in the one order in which they compose."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

from harness.context import cache_states, filters, startup
from harness.context.compaction import Rule, compacted
from harness.context.condition import CannotBuild, Condition
from harness.context.exchanges import with_runs_merged
from harness.context.helpers import Helpers, Similarity, Write
from harness.context.history import Keeper
from harness.context.loading import with_tools_loaded
from harness.context.retrieval import Retriever
from harness.context.section_order import with_changes_appended, with_changing_last
from harness.context.summaries import Summariser
from harness.context.surface import Surface
from harness.context.user_steps import check_names, with_user_step
from harness.context.view import View, is_retry
from harness.prompts.renderer import Renderer
from harness.sessions.model import Request


class Techniques:
    """One condition's steps. Each method takes one conversation, and none remembers another."""

    def __init__(
        self, condition: Condition, renderer: Renderer, window_tokens: int, helpers: Helpers
    ) -> None:
        self._condition, self._renderer, self._helpers = condition, renderer, helpers
        self._window_tokens = window_tokens
        self._surface = Surface(condition)
        self._startup = startup.Startup(condition, window_tokens, renderer.text_tokens)
        self.similarity = Similarity(helpers.embedder)

    def before_history(self, requests: Sequence[Request], recorded: Sequence[Request]) -> Sequence[Request]:
        condition = self._condition
        if condition.retries == "never_made":
            requests = with_runs_merged(requests, is_retry, lambda run: run[0])
        if condition.changes(filters.AXES):
            requests = filters.with_filtered_results(
                requests, recorded, condition, self._renderer.text_tokens
            )
        if condition.tool_surface != "recorded":
            requests = self._surface.requests(requests)
        if condition.cache == "config_edit" and len(requests) > 1:
            requests = cache_states.with_config_edit(requests)
        if condition.changes(startup.AXES):
            requests = list(self._startup.requests(requests))
        if condition.tool_loading != "all":
            requests = list(with_tools_loaded(requests, condition, self.similarity))
        if condition.cache == "timestamp":
            requests = cache_states.with_ticking_clock(requests)
        if condition.section_order == "changing_last":
            return list(with_changing_last(requests))
        return with_changes_appended(requests) if condition.section_order == "appended" else requests

    def with_history(self, requests: Sequence[Request], rule: Rule | None, may_write: bool) -> list[Request]:
        writer = self._helpers.writer
        writes = may_write and self._condition.needs_writer
        if writes and not writer:
            raise CannotBuild('summaries = "model" needs weights to run')
        with writer() if writes and writer else nullcontext() as write:
            if rule:
                return self._renderer.checked(lambda: list(self._sent(requests, rule, write)))
            return list(self._sent(requests, None, write))

    def with_user_steps(self, requests: Sequence[Request]) -> Sequence[Request]:
        check_names(self._condition.user_steps, self._helpers.steps)
        for name in self._condition.user_steps:
            requests = list(with_user_step(requests, name, self._helpers.steps[name]))
        return requests

    def _sent(self, requests: Iterable[Request], rule: Rule | None, write: Write | None) -> Iterator[Request]:
        condition, renderer = self._condition, self._renderer
        view = View(condition, renderer.text_tokens)
        if not rule:
            requests = (_with_dropped_shown(request, view) for request in requests)
        elif condition.history == "recorded":
            requests = compacted(list(requests), rule, renderer, view.aligned)
        else:
            summariser = Summariser(renderer, self._window_tokens, write)
            keeper = Keeper(condition, rule, renderer, view, summariser, Retriever(self.similarity))
            requests = keeper.requests(list(requests))
        for request in requests:
            # A request has one summary row, so beside a compaction the notes stay extractive.
            if write and condition.used_results == "note" and not request.compaction:
                notes = view.write_notes(request.messages, write, self._window_tokens)
                request = replace(request, compaction=notes)
                if notes and rule:
                    prompt = renderer.prompt(request.preamble, view(request.messages))
                    view.forget_notes(notes.dropped if len(prompt.tokens) > rule.threshold_tokens else ())
            yield replace(request, messages=view(request.messages))


def _with_dropped_shown(request: Request, view: View) -> Request:
    """A recorded summary is kept, but its request reads the results as the steps left them."""
    if request.compaction and (shown := view(request.compaction.dropped)) != request.compaction.dropped:
        return replace(request, compaction=replace(request.compaction, dropped=shown))
    return request
