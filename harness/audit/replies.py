"""Reply lengths against the reserve."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from harness.audit.replay import Turn
from harness.audit.tools import MIN_REPLIES
from harness.prompts import probing
from harness.prompts.renderer import Renderer

_MARGIN = 2
_STEP_TOKENS = 1024
_MIN_SHARE_OF_WINDOW = 1 / 32


@dataclass(frozen=True)
class Replies:
    count: int
    recorded: int
    """How many sizes are the recording's own, in its model's tokens."""
    total_tokens: int
    median_tokens: int
    p99_tokens: int
    longest_tokens: int
    """The reserve that would have covered them all."""
    longest_session: str
    longest_request: int
    over_reserve: int
    suggested_reserve_tokens: int | None


class ReplyTally:
    def __init__(self) -> None:
        self._lengths: Counter[int] = Counter()
        self._recorded = 0
        self._longest = (0, "", 0)
        self._summary_tokens = 0

    def add(self, session: str, turns: list[Turn], renderer: Renderer) -> None:
        thoughtful = replace(probing.REPLY, reasoning=probing.SENTINEL)
        shows_reasoning = len(renderer.reply(thoughtful)) > len(renderer.reply(probing.REPLY))
        for turn in turns:
            request = turn.request
            if request.compaction:
                # A summary is a reply too, and has to fit in the same reserve.
                tokens = renderer.text_tokens(request.compaction.summary)
                self._summary_tokens = max(self._summary_tokens, tokens)
            if request.reply_tokens:
                tokens = request.reply_tokens
                self._recorded += 1
            elif request.reply:
                tokens = len(turn.reply) + (
                    0 if shows_reasoning else renderer.text_tokens(request.reply.reasoning)
                )
            else:
                continue
            self._lengths[tokens] += 1
            self._longest = max(self._longest, (tokens, session, turn.number))

    def finding(self, window_tokens: int, reserve_tokens: int) -> Replies | None:
        if not self._lengths:
            return None
        lengths = np.fromiter(self._lengths.elements(), np.int64)
        median, p99 = map(int, np.quantile(lengths, [0.5, 0.99], method="inverted_cdf"))
        wanted = max(
            _MARGIN * max(self._longest[0], self._summary_tokens), window_tokens * _MIN_SHARE_OF_WINDOW
        )
        suggested = int(-(-wanted // _STEP_TOKENS)) * _STEP_TOKENS
        advisable = len(lengths) >= MIN_REPLIES and suggested < window_tokens
        return Replies(
            len(lengths),
            self._recorded,
            int(lengths.sum()),
            median,
            p99,
            *self._longest,
            over_reserve=int((lengths > reserve_tokens).sum()),
            suggested_reserve_tokens=suggested if advisable else None,
        )
