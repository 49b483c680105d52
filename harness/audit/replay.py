"""A session's requests as token counts, each beside the request before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.audit.at_rest import unrecorded_tokens
from harness.prompts.renderer import Renderer
from harness.prompts.tokens import Tokens
from harness.sessions.model import Message, Request, Session

CROWDED_SHARE = 0.6


@dataclass(frozen=True)
class Turn:
    number: int
    request: Request
    previous: Request | None
    prompt: Tokens
    reply: Tokens
    cached: Tokens
    """The previous prompt and its reply."""
    shared_tokens: int


@dataclass(frozen=True)
class Sizes:
    """All that is kept of a session's requests: two numbers each."""

    name: str
    preamble_inferred: bool
    prompt_tokens: NDArray[np.int32]
    shared_tokens: NDArray[np.int32]

    @classmethod
    def of(cls, name: str, turns: list[Turn], renderer: Renderer) -> "Sizes":
        extra = np.array([unrecorded_tokens(turn.request.preamble, renderer) for turn in turns], np.int32)
        prompt = np.array([len(turn.prompt) for turn in turns], np.int32)
        shared = np.array([turn.shared_tokens for turn in turns], np.int32)
        inferred = any(turn.request.preamble.inferred for turn in turns)
        return cls(name, inferred, prompt + extra, shared + extra * (shared > 0))

    def first_over(self, tokens: float) -> int | None:
        over = np.flatnonzero(self.prompt_tokens > tokens)
        return int(over[0]) if len(over) else None

    def rows(self) -> Iterator[dict[str, Any]]:
        pairs = zip(self.prompt_tokens.tolist(), self.shared_tokens.tolist(), strict=True)
        for number, (prompt, shared) in enumerate(pairs):
            yield {"session": self.name, "request": number, "prompt_tokens": prompt, "shared_tokens": shared}


def turns_of(session: Session, renderer: Renderer) -> list[Turn]:
    """Every session starts with an empty cache."""
    prompts = renderer.checked(lambda: [renderer.prompt(r.preamble, r.messages) for r in session.requests])
    turns, previous, cached = [], None, Tokens()
    for number, (request, prompt) in enumerate(zip(session.requests, prompts, strict=True)):
        reply = renderer.reply(request.reply) if request.reply else Tokens()
        turns.append(
            Turn(number, request, previous, prompt.tokens, reply, cached, prompt.tokens.shared_with(cached))
        )
        previous, cached = request, prompt.tokens + reply
    return turns


def added_tokens(session: Session, renderer: Renderer) -> dict[Message, int]:
    """The size of the text of each message that a user or a tool added."""
    messages = [message for request in session.requests for message in request.added]
    ids = renderer.tokenizer.encode_all([message.text for message in messages])
    return dict(zip(messages, map(len, ids), strict=True))
