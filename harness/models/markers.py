"""What tokenizers share: safe places to cut a text, where tokens start, and what is done to text first."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from harness.jsontext import encodable

_LONGEST_GAP_BYTES = 256  # of text that a tokenizer drops between two tokens


def character_starts(text: str, pieces: Iterable[bytes]) -> NDArray[np.int64]:
    """The offset in the text of each of its tokens, from their bytes."""
    data = encodable(text).encode()
    starts, at = [], 0
    for piece in pieces:
        if not data.startswith(piece, at):
            # SentencePiece adds a space after a special token, and some vocabularies drop bytes.
            piece = piece.removeprefix(b" ")
            found = data.find(piece, at, at + len(piece) + _LONGEST_GAP_BYTES)
            at, piece = (found, piece) if found >= 0 else (at, b"")
        starts.append(at)
        at += len(piece)
    begins_character = np.frombuffer(data + b" ", dtype=np.uint8) & 0xC0 != 0x80
    return np.cumsum(begins_character, dtype=np.int64)[starts] - 1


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


def size_bytes(text: str) -> int:
    return len(encodable(text).encode())
