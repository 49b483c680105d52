"""A session's requests as token counts, each beside the request before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.audit.at_rest import unrecorded_tokens
from harness.audit.newest import moved_by_compaction
from harness.prompts.renderer import Renderer
from harness.prompts.tokens import Tokens
from harness.sessions.model import Message, Request, Session

CROWDED_SHARE = 0.6
_MOVED_CHARS = 200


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
    texts: tuple[str, ...]
    """The text of each of `prompt.pieces`."""

    @property
    def extends(self) -> bool:
        """It starts with all of the previous prompt and its reply."""
        return self.previous is not None and self.shared_tokens == len(self.cached)

    def was_preamble(self, message: Message) -> bool:
        """It only moved into the history, so it is neither new nor the user's."""
        old = self.previous and self.previous.preamble
        return bool(
            old and moved_by_compaction(old, self.request) and message.text[:_MOVED_CHARS] in old.system_text
        )

    def arrived(self) -> Sequence[Message]:
        """The messages sent for the first time. A compaction can drop some before any prompt holds them."""
        if self.previous is None:
            return self.request.messages
        if self.extends:
            return self.request.added
        sent = set(self.request.messages)
        return [message for message in self.request.added if message in sent]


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

    @property
    def peak_tokens(self) -> int:
        return int(self.prompt_tokens.max())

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
        shared_tokens = prompt.tokens.shared_with(cached)
        turns.append(
            Turn(number, request, previous, prompt.tokens, reply, cached, shared_tokens, prompt.texts)
        )
        previous, cached = request, prompt.tokens + reply
    return turns
