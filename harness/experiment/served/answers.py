"""A server's replies, read by its own parser, for tool choice and recall."""

from harness.costs.memory import Settings
from harness.engines.servers.server import Reply
from harness.experiment.decisions import Decision
from harness.experiment.recall import Unanswered
from harness.experiment.scenario import Scenario
from harness.experiment.scoring import Answer, judge_call, judge_text
from harness.experiment.served.sender import NoAnswer, Sender
from harness.jsonfiles import embedded_json
from harness.prompts.renderer import Prompt
from harness.sessions.model import ToolCall


class ServerResponder:
    def __init__(self, sender: Sender, scenario: Scenario) -> None:
        self._sender, self._scenario = sender, scenario

    def choose(self, decision: Decision) -> Answer:
        if not decision.fits:
            return Answer("overflow")
        try:
            reply = self._generate(decision.prompt)
        except NoAnswer as failure:
            return Answer(failure.outcome)
        output, call = _written_out(reply), next(iter(reply.calls.values()), None)
        # A call that was cut off before its arguments is not one that has none.
        empty = "" if reply.finish == "length" else "{}"
        if call and isinstance(arguments := embedded_json(call.arguments or empty), dict):
            return judge_call(decision, ToolCall("", call.name, arguments), output)
        if reply.finish == "length":
            return Answer("overflow" if self._filled_window(reply) else "cut_off", output)
        # mlx_lm.server drops a call that it cannot parse, and says only that there was one.
        if call or reply.finish == "tool_calls":
            return Answer("malformed", output)
        return judge_text(decision, reply.text, None if reply.finish else "prose_limit")

    def recall(self, prompt: Prompt, _: Settings) -> str:
        try:
            reply = self._generate(prompt)
        except NoAnswer as failure:
            if failure.outcome == "malformed":
                return ""
            raise Unanswered(failure.outcome) from None
        if self._filled_window(reply):
            raise Unanswered("overflow")
        return _written_out(reply, with_reasoning=False)

    def _generate(self, prompt: Prompt) -> Reply:
        room_tokens = self._sender.plan.window_tokens - len(prompt.tokens)
        return self._sender.send(
            prompt, min(self._scenario.max_reply_tokens, room_tokens), enough=self._rambles
        )

    def _filled_window(self, reply: Reply) -> bool:
        return reply.finish == "length" and 0 < (reply.reply_tokens or 0) < self._scenario.max_reply_tokens

    def _rambles(self, reply: Reply) -> bool:
        # A server without a reasoning parser leaves the thoughts in the text.
        prose = reply.text.rpartition("</think>")[2].partition("<think>")[0]
        limit_tokens = self._scenario.max_prose_tokens
        if reply.calls or len(prose) <= limit_tokens:
            return False
        return self._sender.plan.renderer.text_tokens(prose) > limit_tokens


def _written_out(reply: Reply, with_reasoning: bool = True) -> str:
    thoughts = f"<think>{reply.reasoning}</think>" if reply.reasoning and with_reasoning else ""
    calls = (f'\n{{"name": "{c.name}", "arguments": {c.arguments or "{}"}}}' for c in reply.calls.values())
    return thoughts + reply.text + "".join(calls)
