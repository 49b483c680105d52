"""Sends prompts to a server, checks its counts against ours, and notices when it has gone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from harness.context.filler import filler
from harness.engines.servers.client import Failure, ServerFailed, UnparsedReply
from harness.engines.servers.server import HELLO, Chat, Reply
from harness.errors import UserError
from harness.experiment.plan import Plan
from harness.experiment.progress import Progress
from harness.experiment.served.marks import Mark
from harness.experiment.served.opening import Served
from harness.experiment.served.truncation import Truncation
from harness.prompts.renderer import Prompt
from harness.sessions.model import Message, Preamble, Section, ToolCall
from harness.tools.definition import Tool

# With the keywords that some servers drop, so that such a server's count differs from ours.
_PATH = {"type": "string", "description": "Where it is.", "default": "notes.txt", "minLength": 1}
_SCHEMA = {"type": "object", "properties": {"path": _PATH}, "additionalProperties": False}
SAMPLE_TOOL = Tool("read", "Reads a file, and returns all of its text.", _SCHEMA)
_EXCHANGE = (
    Message("user", "What does total() return?"),
    Message("assistant", "I will look.", calls=(ToolCall("call00001", "read", {"path": "stock.py"}),)),
    Message("tool", "def total():\n        return 1234567 * 0.25  # größer, 合計\n", call_id="call00001"),
)
HELLO_SECONDS = 60
_COUNT_SLACK_TOKENS = 3
_LEAD_CHARS = 600  # that a template may write before anything of ours

Unanswered = Literal[Failure, "truncated", "malformed"]


class NoAnswer(Exception):
    def __init__(self, outcome: Unanswered, server_tokens: int | None = None) -> None:
        self.outcome, self.server_tokens = outcome, server_tokens


class Sender:
    def __init__(self, served: Served, plan: Plan, progress: Progress) -> None:
        """Sends a few short requests, which also load the model and warm it up."""
        self.server, self.plan, self._progress = served.server, plan, progress
        self._in_doubt = False
        self.exact = self.takes_tools = self.marks_lead = False
        self._compare(served)
        # Apart, since a marked prompt is longer than the same one without its mark.
        self._truncation = {marked: Truncation(self.exact) for marked in (False, True)}

    def _compare(self, served: Served) -> None:
        mark, system = Mark(), Section("system", "system_prompt", filler(300, 0))
        chat = Chat(
            *mark.put(Preamble((system,), (SAMPLE_TOOL,)), _EXCHANGE), 1, self.plan.template.variables
        )
        plain = replace(chat, preamble=replace(chat.preamble, tools=()), messages=chat.messages[:1])
        without = self.server.send(plain).prompt_tokens
        try:
            with_tools = self.server.send(replace(plain, preamble=chat.preamble)).prompt_tokens
            self.takes_tools = not with_tools or with_tools != without
            theirs = self.server.send(chat).prompt_tokens or 0
        except ServerFailed as failure:
            if failure.outcome not in ("server_error", "overflow"):
                raise
            self._progress.say(str(failure))
            chat = plain
        else:
            ours = len(self.plan.renderer.prompt(chat.preamble, chat.messages).tokens)
            self.exact = served.tokenizer != "stand-in" and abs(theirs - ours) <= _COUNT_SLACK_TOKENS
        self.marks_lead = mark.text in (self.server.rendered(chat) or "")[:_LEAD_CHARS]
        if not self.takes_tools:
            self._progress.warn(
                f"{self.plan.model.name} refuses or drops tools. Give it a chat template that keeps them."
            )
        if not without:
            self._progress.warn(
                f"{self.plan.model.name} gives no count, so we cannot see it cut a prompt or drop tools."
            )

    def send(
        self,
        prompt: Prompt,
        max_tokens: int = 1,
        cold: bool = False,
        enough: Callable[[Reply], bool] = lambda _: False,
        unmarked: Prompt | None = None,
    ) -> Reply:
        """Raises NoAnswer. `unmarked` is the planned prompt, by which requests are seen to extend others."""
        server, name = self.server, self.plan.model.name
        # What a server does past its window is only safe to find out if it refuses.
        limit_tokens = None if server.refuses_overflow else self.plan.model.window_tokens
        if limit_tokens and len(prompt.tokens) >= limit_tokens:
            raise NoAnswer("overflow")
        chat = Chat(prompt.preamble, prompt.messages, max_tokens, self.plan.template.variables, cold)
        with self.answered():
            reply = server.send(chat, enough)
            if not reply.finish:
                # The count comes last, so it is asked for again, now that the prompt is cached.
                reply.prompt_tokens = server.send(replace(chat, max_tokens=1, cold=False)).prompt_tokens
        count = reply.prompt_tokens
        if count and self._truncation[bool(unmarked)].found(unmarked or prompt, count, server.window_tokens):
            self._progress.warn(f"{name} cut prompts short without saying so. Raise its context length.")
            raise NoAnswer("truncated", count)
        return reply

    @contextmanager
    def answered(self) -> Iterator[None]:
        """Turns a failure into NoAnswer, so that its row is saved before a dead server ends the run."""
        self.check_alive()
        try:
            yield
        except UnparsedReply:
            raise NoAnswer("malformed") from None
        except ServerFailed as failure:
            if failure.outcome != "overflow":
                self._in_doubt = True
                self._progress.say(str(failure))
            raise NoAnswer(failure.outcome) from None

    def check_alive(self) -> None:
        """After a failure. It also waits out a request that the server is still working on."""
        if not self._in_doubt:
            return
        try:
            self.server.send(HELLO, limit_seconds=HELLO_SECONDS)
        except ServerFailed:
            raise UserError(
                f"{self.plan.model.name} has stopped answering. Finished rows are saved: "
                "start the server again, and the same command resumes the run."
            ) from None
        self._in_doubt = False
