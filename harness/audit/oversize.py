"""What a cap on each tool result would have kept out of the window."""

from collections.abc import Iterable, Mapping

from harness.audit.replay import Turn
from harness.sessions.model import Message

_CAP_SHARE_OF_WINDOW = 1 / 32
_MIN_CAP_TOKENS = 512


class OversizeTally:
    def __init__(self, window_tokens: int) -> None:
        self.cap_tokens = max(_MIN_CAP_TOKENS, round(window_tokens * _CAP_SHARE_OF_WINDOW))
        self.prefilled_tokens = 0
        """Each result's first reading only."""
        self.sent_tokens = 0
        self._peak_tokens = self._capped_peak_tokens = 0

    @property
    def window_tokens(self) -> int:
        """By how much the fullest prompt would have shrunk."""
        return self._peak_tokens - self._capped_peak_tokens

    def add(self, turns: list[Turn], added: Mapping[Message, int]) -> None:
        excess = {
            m: n - self.cap_tokens for m, n in added.items() if m.role == "tool" and n > self.cap_tokens
        }

        def excess_in(messages: Iterable[Message]) -> int:
            return sum(excess.get(message, 0) for message in messages) if excess else 0

        held = 0
        for turn in turns:
            new = excess_in(turn.arrived())
            held = held + new if turn.extends else excess_in(turn.request.messages)
            self.prefilled_tokens += new
            self.sent_tokens += held
            self._peak_tokens = max(self._peak_tokens, len(turn.prompt))
            self._capped_peak_tokens = max(self._capped_peak_tokens, len(turn.prompt) - held)
