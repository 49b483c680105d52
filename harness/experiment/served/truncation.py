"""Tells a prompt that a server cut short from one that it only counts differently."""

import json
from collections.abc import Iterable

from harness.prompts.renderer import Prompt
from harness.sessions.model import Message

_SLACK_TOKENS = 16
_EXACT_SHARE = 0.98
_TOKENS_PER_WORD = 0.9  # less than any tokenizer needs
_BYTES_PER_TOKEN = 2  # likewise


class Truncation:
    """Each test is a floor that holds for any tokenizer, unless ours was seen to be the server's."""

    def __init__(self, exact: bool) -> None:
        self._exact = exact
        self._last_whole: tuple[Prompt, int] | None = None

    def found(self, prompt: Prompt, server_tokens: int, window_tokens: int | None) -> bool:
        doubtful_tokens = sum(map(_doubtful_bytes, prompt.messages)) / _BYTES_PER_TOKEN
        floors = [
            _TOKENS_PER_WORD * len(prompt.preamble.system_text.split()) + _least_tokens(prompt.messages)
        ]
        if self._exact:
            floors.append(_EXACT_SHARE * len(prompt.tokens) - doubtful_tokens)
        if self._last_whole and _extends(prompt, self._last_whole[0]):
            last, last_tokens = self._last_whole
            floors.append(
                last_tokens + _least_tokens(prompt.messages[len(last.messages) :]) - doubtful_tokens
            )
        if server_tokens < max(floors) - _SLACK_TOKENS or (window_tokens and server_tokens >= window_tokens):
            return True
        self._last_whole = prompt, server_tokens
        return False


def _extends(prompt: Prompt, earlier: Prompt) -> bool:
    return (
        prompt.preamble is earlier.preamble and prompt.messages[: len(earlier.messages)] == earlier.messages
    )


def _least_tokens(messages: Iterable[Message]) -> float:
    # Some templates drop later system messages, and the text beside a call.
    kept = (message for message in messages if message.role != "system" and not message.calls)
    return _TOKENS_PER_WORD * sum(len(message.text.split()) for message in kept)


def _doubtful_bytes(message: Message) -> int:
    """Of what a server may leave out by design."""
    parts = [message.reasoning, *(json.dumps(vars(call)) for call in message.calls[1:])]
    if message.role == "system":
        parts.append(message.text)
    return len("".join(parts).encode(errors="replace"))
