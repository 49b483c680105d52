"""Our own rules for what stays in the history. Each starts from the session with compactions undone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from harness.context.compaction import Rule, Written, transcribed
from harness.context.condition import Condition
from harness.context.cutting import capped_result
from harness.context.eviction import Eviction, Priorities, fitted, oldest_first, opened
from harness.context.exchanges import (
    Exchange,
    current_request,
    exchanges,
    last_reply_at,
    request_text,
    spans,
    with_results,
)
from harness.context.retrieval import Retriever
from harness.context.summaries import Summariser
from harness.context.view import View
from harness.prompts.renderer import Renderer
from harness.sessions.model import History, Message, Preamble, Request

_FOLLOW_UP = re.compile(
    r"\W*(yes|yeah|yep|no|nope|ok|okay|sure|go|continue|proceed|then|also|and|but|so|why|that|it|this|these"
    r"|those|try again|do (it|that|so)|please (do|continue)|wait|actually|still|instead|undo)\b",
    re.I,
)
_SHORTEST_TASK_WORDS = 4
_SUMMARY_SHARE_OF_WINDOW, _MAX_SUMMARY_TOKENS = 1 / 16, 2048
_MIN_RESULT_TOKENS = 8


class Keeper:
    """The history of one conversation, request by request."""

    def __init__(
        self,
        condition: Condition,
        rule: Rule,
        renderer: Renderer,
        view: View,
        summariser: Summariser,
        retriever: Retriever,
    ) -> None:
        self._condition, self._rule, self._renderer, self._view = condition, rule, renderer, view
        self._summariser, self._retriever = summariser, retriever
        self._priorities = Priorities(condition)
        self._tokens_of = cache(lambda message: renderer.text_tokens(transcribed(message)))
        self._cut = cache(self._cut_results)
        self._preamble = Preamble((), ())
        self._asked: History = ()
        self._summary: Message | None = None

    def requests(self, requests: Sequence[Request]) -> Iterator[Request]:
        mode = self._condition.history
        everything: History = ()
        history: History = ()
        for request in requests:
            self._preamble = request.preamble
            everything += request.added
            history += request.added
            if asked := current_request(request.added):
                self._asked = asked
                if mode == "retrieve":
                    history = self._retrieved(everything)
                elif mode == "fresh":
                    history = _fresh(history, asked)
            compaction = None
            if not self._fits(history):
                history = self._without_oversize(history)
                if self._condition.writes_summaries and not self._fits(history):
                    history, compaction = self._summarised(history)
                history = fitted(history, self._evictions(history), self._fits)
            yield replace(request, messages=history, compaction=compaction)
            reply = (request.reply,) if request.reply else ()
            everything, history = everything + reply, history + reply

    def _fits(self, history: History) -> bool:
        prompt = self._renderer.prompt(self._preamble, self._view(history))
        return len(prompt.tokens) <= self._rule.threshold_tokens

    @property
    def _room_tokens(self) -> int:
        """For all but the preamble and the user's request."""
        taken_tokens = self._renderer.preamble_tokens(self._preamble) + sum(map(self._tokens_of, self._asked))
        return max(0, self._rule.threshold_tokens - taken_tokens)

    @property
    def _summary_tokens(self) -> int:
        usual = min(_MAX_SUMMARY_TOKENS, round(_SUMMARY_SHARE_OF_WINDOW * self._rule.window_tokens))
        wanted = self._condition.summary_tokens or usual
        return min(wanted, self._room_tokens // 3) if self._condition.writes_summaries else 0

    def _cut_results(self, exchange: Exchange, total_tokens: int) -> Exchange:
        """Small results stay whole, and the others share what is left."""
        sizes = sorted(map(self._tokens_of, exchange[1:]))
        shares = ((total_tokens - sum(sizes[:at])) // (len(sizes) - at) for at in range(len(sizes)))
        limit_tokens = max([_MIN_RESULT_TOKENS, *shares])
        return with_results(
            exchange, lambda call, r: capped_result(call, r.text, limit_tokens, self._renderer.text_tokens)
        )

    def _without_oversize(self, history: History) -> History:
        """New results that could not fit even alone get half of the room, so that other history survives."""
        span = _newest(history)
        shown = filter(None, self._view.aligned(history)[span.start : span.stop])
        room_tokens = self._room_tokens - self._summary_tokens
        if len(span) < 2 or sum(map(self._tokens_of, shown)) <= room_tokens:
            return history
        smaller = self._cut(history[span.start : span.stop], room_tokens // 2)
        return history[: span.start] + smaller + history[span.stop :]

    def _evictions(self, history: History) -> Iterator[Eviction]:
        """The rule's own, and then last resorts, which leave only the user's last message."""
        newest = _newest(history)
        summary = [at for at, message in enumerate(history) if message is self._summary]
        asked = [at for at, message in enumerate(history) if message in self._asked]
        spared = {*summary, *asked, *newest}
        free = [span for span in spans(history) if span.start not in spared]
        if self._condition.history == "priority":
            yield from self._priorities.evictions(history, free)
        else:
            yield from oldest_first(free)
        exchange = history[newest.start : newest.stop]
        total_tokens = min(self._room_tokens, sum(map(self._tokens_of, exchange[1:])))
        while (total_tokens := total_tokens * 2 // 3) >= _MIN_RESULT_TOKENS:
            yield dict(zip(newest, self._cut(exchange, total_tokens), strict=True))
        yield from (dict.fromkeys(places) for places in (summary, newest, asked[:-1]))

    def _summarised(self, history: History) -> tuple[History, Written | None]:
        shown = self._view.aligned(history)
        sizes = [self._tokens_of(message) if message else 0 for message in shown]
        restarts = self._condition.history == "restart"
        agent = "restart" if restarts else self._condition.compact_rule
        # Half of the room at most, or a small window would compact on every request.
        left_tokens = min(self._rule.keep_recent_tokens, (self._room_tokens - self._summary_tokens) // 2)
        newest = _newest(history)
        cut = newest.start if len(newest) > 1 else newest.stop
        kept = {at for at, message in enumerate(history) if at >= cut or message in self._asked}
        left_tokens -= sum(sizes[cut:])
        for span in reversed(spans(history[:cut])):
            message = history[span.start]
            wanted = agent in ("pi", "gptme") or (agent == "codex" and message.role == "user")
            if wanted and message is not self._summary and span.start not in kept:
                if (left_tokens := left_tokens - sum(sizes[span.start : span.stop])) < 0:
                    break
                kept.update(span)
        gone = [message for at, message in enumerate(history) if at not in kept]
        if all(message is self._summary for message in gone):
            return history, None
        end = max(at for at in range(len(history)) if at not in kept) + 1
        source = tuple(filter(None, shown[:end]))
        write = self._summariser.progress_note if restarts else self._summariser.summary
        self._summary, written = write(self._preamble, source, self._summary_tokens)
        return (self._summary, *(history[at] for at in sorted(kept))), written

    def _retrieved(self, everything: History) -> History:
        """The reply before the request always stays, since the request may answer it."""
        start = max(0, last_reply_at(everything[: _start_of(self._asked, everything)]))
        count, query = self._condition.retrieved_exchanges, request_text(self._asked)
        found = self._retriever.nearest(exchanges(everything[:start]), query, count)
        each_tokens = self._room_tokens // (2 * count)
        history = (*chain.from_iterable(self._cut(e, each_tokens) for e in found), *everything[start:])
        return opened(history) if start else history


def _newest(history: History) -> range:
    """The last reply with its results; empty if there is none."""
    start = stop = last_reply_at(history)
    if start < 0:
        return range(0)
    while (stop := stop + 1) < len(history) and history[stop].role == "tool":
        pass
    return range(start, stop)


def _start_of(asked: History, history: History) -> int:
    return len(history) - 1 - history[::-1].index(asked[0])


def _fresh(history: History, asked: History) -> History:
    """A request starts a task if the agent had finished, and it does not read as a follow-up."""
    start = _start_of(asked, history)
    reply, text = last_reply_at(history[:start]), asked[-1].text
    is_follow_up = _FOLLOW_UP.match(text) or len(text.split()) < _SHORTEST_TASK_WORDS
    return history if reply < 0 or history[reply].calls or is_follow_up else history[start:]
