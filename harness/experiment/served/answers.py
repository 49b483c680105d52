"""A server's replies, read by its own parser, for tool choice and recall."""

from functools import partial

from harness.costs.memory import Settings
from harness.engines.servers.server import Reply
from harness.experiment.decisions import Decision
from harness.experiment.recall import Unanswered
from harness.experiment.scenario import Scenario
from harness.experiment.scoring import Answer, judge_call, judge_text
from harness.experiment.served.sender import NoAnswer, Sender
from harness.jsontext import embedded_json
from harness.prompts.calls import SYNTAXES
from harness.prompts.probing import opens_thinking
from harness.prompts.renderer import Prompt
from harness.sessions.model import ToolCall


class ServerResponder:
    def __init__(self, sender: Sender, scenario: Scenario) -> None:
        self._sender, self._scenario = sender, scenario

    def choose(self, decision: Decision) -> Answer:
        prompt = decision.prompt
        if not decision.fits:
            return Answer("overflow")
        try:
            reply = self._generate(prompt)
        except NoAnswer as failure:
            return Answer(failure.outcome)
        output, call = _written_out(prompt, reply), next(iter(reply.calls.values()), None)
        # A call that was cut off before its arguments is not one that has none.
        empty = "" if reply.finish == "length" else "{}"
        if call and isinstance(arguments := embedded_json(call.arguments or empty), dict):
            return judge_call(decision, ToolCall("", call.name, arguments), output)
        if not reply.finish or self._rambles(prompt, reply):
            return judge_text(decision, output, "prose_limit")
        if reply.finish == "length":
            return Answer("overflow" if self._filled_window(prompt, reply) else "cut_off", output)
        # mlx_lm.server drops a call that it cannot parse, and says only that there was one.
        if call or reply.finish == "tool_calls":
            return Answer("malformed", output)
        return judge_text(decision, output)

    def recall(self, prompt: Prompt, _: Settings) -> str:
        try:
            reply = self._generate(prompt)
        except NoAnswer as failure:
            if failure.outcome == "malformed":
                return ""
            raise Unanswered(failure.outcome) from None
        if self._filled_window(prompt, reply):
            raise Unanswered("overflow")
        return _written_out(prompt, reply)

    def _generate(self, prompt: Prompt) -> Reply:
        room_tokens = self._sender.plan.window_tokens - len(prompt.tokens)
        return self._sender.send(
            prompt, min(self._scenario.max_reply_tokens, room_tokens), enough=partial(self._rambles, prompt)
        )

    def _filled_window(self, prompt: Prompt, reply: Reply) -> bool:
        plan, prompt_tokens = self._sender.plan, max(len(prompt.tokens), reply.prompt_tokens or 0)
        window_tokens = min(plan.window_tokens, plan.model.window_tokens or plan.window_tokens)
        return reply.finish == "length" and window_tokens - prompt_tokens < self._scenario.max_reply_tokens

    def _rambles(self, prompt: Prompt, reply: Reply) -> bool:
        # Any syntax tells reasoning from the rest. A call that the server left as text is prose here.
        prose = "".join(SYNTAXES[0].split(_text(prompt, reply)))
        limit_tokens = self._scenario.max_prose_tokens
        if reply.calls or len(prose) <= limit_tokens:
            return False
        return self._sender.plan.renderer.text_tokens(prose) > limit_tokens


def _text(prompt: Prompt, reply: Reply) -> str:
    """With its thoughts. Without a parser for them they are in the text, and the prompt may hold the tag."""
    if reply.reasoning:
        return f"<think>{reply.reasoning}</think>{reply.text}"
    unclosed = reply.finish in (None, "length") and opens_thinking(prompt.text)
    opened = "<think>" not in reply.text and (unclosed or "</think>" in reply.text)
    return f"<think>{reply.text}" if opened else reply.text


def _written_out(prompt: Prompt, reply: Reply) -> str:
    calls = (f'\n{{"name": "{c.name}", "arguments": {c.arguments or "{}"}}}' for c in reply.calls.values())
    return _text(prompt, reply) + "".join(calls)
