"""Natural text of a chosen size. Repeated tokens would make mixture-of-experts models read too fast."""

import random
from collections.abc import Callable
from functools import cache

from harness.shipped import DATA

_CHARS_PER_TOKEN = 5


@cache
def _paragraphs() -> tuple[str, ...]:
    return tuple(filter(None, (DATA / "filler.txt").read_text(encoding="utf-8").splitlines()))


def filler(chars: int, seed: object) -> str:
    """Shuffled paragraphs. For one seed, a shorter text is the start of a longer one."""
    shuffler = random.Random(str(seed))
    text = ""
    while len(text) < chars:
        text += "\n".join(shuffler.sample(_paragraphs(), len(_paragraphs()))) + "\n"
    return text[:chars]


def chars_for(target_tokens: int, tokens_with: Callable[[int], int]) -> int:
    """The number of characters for which `tokens_with` comes nearest the target."""
    tried = {0: tokens_with(0)}
    low, high = 0, None
    while abs(tried[best := min(tried, key=lambda n: abs(tried[n] - target_tokens))] - target_tokens) > (
        target_tokens // 2000
    ):
        if tried[0] > target_tokens or high == low + 1:
            break
        missing_tokens = target_tokens - tried[low]
        if high is None:
            guess = low + missing_tokens * _CHARS_PER_TOKEN
        else:
            guess = low + (high - low) * missing_tokens // (tried[high] - tried[low])
            guess = min(max(guess, low + 1), high - 1)
        tried[guess] = tokens_with(guess)
        if tried[guess] > target_tokens:
            high = guess
        elif high is None and tried[guess] == tried[0] and guess > 1000:
            break  # The text is not reaching the prompt.
        else:
            low = guess
    return best


def sized_filler(target_tokens: int, count_tokens: Callable[[str], int], seed: object) -> str:
    return filler(chars_for(target_tokens, lambda chars: count_tokens(filler(chars, seed))), seed)
