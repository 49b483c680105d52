"""Summaries and progress notes, each with the request that an agent would pay for it."""

from collections.abc import Callable
from dataclasses import replace

from harness.context.compaction import Written, transcript_request
from harness.context.cutting import cut
from harness.context.eviction import fitted, oldest_first
from harness.context.exchanges import spans
from harness.context.extracts import extractive_summary
from harness.context.helpers import Write
from harness.prompts.renderer import Renderer
from harness.sessions.model import History, Message, Preamble, Request
from harness.sessions.pi_messages import summary_message

_ASK_FOR_PROGRESS = Message(
    "user",
    "This session is about to restart. Write a progress note for whoever goes on: the goal, the user's "
    "rules, what is done, what is left, and the facts that it depends on. Call no tool.",
)


class Summariser:
    """Extractive without `write`. Either way the request is charged, as the agent would make it."""

    def __init__(self, renderer: Renderer, window_tokens: int, write: Write | None) -> None:
        self._renderer, self._window_tokens, self._write = renderer, window_tokens, write

    def summary(self, _: Preamble, source: History, limit_tokens: int) -> tuple[Message, Written]:
        written = self._written(source, limit_tokens, transcript_request)
        return summary_message(written.summary), written

    def progress_note(
        self, preamble: Preamble, source: History, limit_tokens: int
    ) -> tuple[Message, Written]:
        """Asked for in the session itself, so that its request reuses the cache."""
        written = self._written(
            source, limit_tokens, lambda h: Request(preamble, (*h, _ASK_FOR_PROGRESS), None)
        )
        return Message("user", f"The session was restarted. Progress so far:\n\n{written.summary}"), written

    def _written(self, source: History, limit_tokens: int, ask: Callable[[History], Request]) -> Written:
        def fits(history: History) -> bool:
            request = ask(history)
            prompt = self._renderer.prompt(request.preamble, request.messages)
            return len(prompt.tokens) + limit_tokens < self._window_tokens

        # The opening message is the goal or the last summary, so it is the last to go.
        places = spans(source)
        request = ask(fitted(source, oldest_first(places[1:] + places[:1]), fits) if source else source)
        count_tokens = self._renderer.text_tokens
        if self._write:
            reply = self._write(request, limit_tokens)
        else:
            reply = Message("assistant", extractive_summary(source, limit_tokens, count_tokens))
        return Written(cut(reply.text, limit_tokens, count_tokens), source, replace(request, reply=reply))
