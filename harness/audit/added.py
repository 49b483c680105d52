"""The size of each message's text, without tokenising the long ones a second time."""

from collections.abc import Iterator

from harness.audit.replay import Turn
from harness.prompts.renderer import Renderer
from harness.sessions.model import Message

_EDGE_CHARS = 64
_LONG_CHARS = 8 * _EDGE_CHARS


def added_tokens(turns: list[Turn], renderer: Renderer) -> dict[Message, int]:
    """For each message that a user or a tool added, or that a session inherited.

    The middle of a long text is the same tokens wherever it stands. So the text is as large as the piece of
    the prompt that holds it, less what the piece has beyond the text. With the middle cut out of both, that
    difference is cheap to count.
    """
    piece_tokens: dict[Message, int] = {}
    texts, rests = {}, {}
    for turn in turns:
        pieces = _new_pieces(turn)
        for message in turn.request.added:
            texts[message] = message.text
            if len(body := message.text.strip()) < _LONG_CHARS:
                continue
            piece, tokens = next((found for found in pieces if body in found[0]), ("", 0))
            # A template can escape the text, or put a longer one in the same piece.
            if 0 < len(piece) < 2 * len(body):
                edges = body[:_EDGE_CHARS] + body[-_EDGE_CHARS:]
                texts[message], rests[message] = (
                    text.replace(body, edges, 1) for text in (message.text, piece)
                )
                piece_tokens[message] = tokens
    sizes, rest_sizes = (
        dict(zip(group, map(len, renderer.tokenizer.encode_all(list(group.values()))), strict=True))
        for group in (texts, rests)
    )
    return sizes | {m: sizes[m] + piece_tokens[m] - rest_sizes[m] for m in rests}


def _new_pieces(turn: Turn) -> Iterator[tuple[str, int]]:
    """The text and size of each piece that the cache did not hold whole, in order."""
    first, start = len(turn.texts), len(turn.prompt)
    while start > turn.shared_tokens:
        first -= 1
        start -= len(turn.prompt.pieces[first])
    yield from zip(turn.texts[first:], map(len, turn.prompt.pieces[first:]), strict=True)
