"""Requests that follow one cold start, and how much of each the server could have reused."""

from dataclasses import dataclass
from typing import Literal

from harness.engines.servers.server import Reply
from harness.experiment.served.marks import Mark
from harness.experiment.served.sender import Sender
from harness.prompts.renderer import Prompt, Renderer
from harness.prompts.tokens import Tokens

# Beyond the template's own opening as we render it, for one that we know and one that we do not.
_LEAD_SLACK_TOKENS = {True: 24, False: 128}


@dataclass(frozen=True)
class Sent:
    """Counts are in the server's tokens wherever it gives a count."""

    reply: Reply
    our_tokens: int
    shared_tokens: int
    cold_verified: bool | None
    """None on later requests, and where there is no way to tell."""

    @property
    def prompt_tokens(self) -> int:
        return self.reply.prompt_tokens or self.our_tokens

    @property
    def seconds(self) -> float:
        return self.reply.prefill_seconds or self.reply.first_token_seconds

    @property
    def clock(self) -> Literal["server", "client"]:
        return "server" if self.reply.prefill_seconds else "client"


class Conversation:
    def __init__(self, sender: Sender) -> None:
        self._sender, self._mark = sender, Mark()
        # A renderer keeps all that it renders, and marked prompts never come again.
        self._renderer = Renderer(sender.plan.model, sender.plan.template.template)
        self._earlier: list[tuple[Tokens, float]] = []

    def send(self, planned: Prompt) -> Sent:
        """The server writes one token of its own, so the recorded reply is new to it in the next prompt."""
        sender, cold = self._sender, not self._earlier
        with sender.answered():  # The tokenizer may be the server's.
            parts = self._mark.put(planned.preamble, planned.messages)
            prompt = self._renderer.checked(lambda: self._renderer.prompt(*parts))
        reply = sender.send(prompt, cold=cold, unmarked=planned)
        tokens, cached_tokens = prompt.tokens, reply.cached_tokens
        server_tokens = reply.prompt_tokens or len(tokens)

        overlaps = [(tokens.shared_with(old), old, scale) for old, scale in self._earlier]
        shared_tokens = max((round(size * scale) for size, _, scale in overlaps), default=0)
        self._earlier = [(old, scale) for size, old, scale in overlaps if size < len(old)]
        self._earlier.append((tokens, server_tokens / len(tokens)))

        verified = None
        if cold and cached_tokens is not None:
            verified = cached_tokens <= tokens.shared_with(planned.tokens) + _LEAD_SLACK_TOKENS[sender.exact]
        elif cold and sender.marks_lead:
            verified = True
        # What was reused was shared, such as a generated token that the recording also began with.
        return Sent(reply, len(tokens), max(min(shared_tokens, server_tokens), cached_tokens or 0), verified)
