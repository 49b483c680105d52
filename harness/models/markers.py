"""Which added tokens are safe places to cut a text, and what both tokenizers do to text first."""

import re
from bisect import bisect_left
from collections.abc import Iterable

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Agents that cut output inside an emoji record half of it, which no tokenizer accepts."""
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)


def safe_markers(candidates: Iterable[str], added: Iterable[str]) -> tuple[str, ...]:
    """The candidates that are matched wherever they occur, because no added token can overlap them."""
    tokens = set(added)
    heads = {token[:cut] for token in tokens for cut in range(1, len(token))}
    tails = {token[cut:] for token in tokens for cut in range(1, len(token))}
    ordered_tails = sorted(tails)

    def overlaps(token: str) -> bool:
        at = bisect_left(ordered_tails, token)
        inside_another = token in heads or any(tail.startswith(token) for tail in ordered_tails[at : at + 1])
        return inside_another or any(
            token[:cut] in tails or token[cut:] in heads for cut in range(1, len(token))
        )

    # The token before may swallow the whitespace that a marker starts with.
    return tuple(token for token in dict.fromkeys(candidates) if token[:1].strip() and not overlaps(token))
