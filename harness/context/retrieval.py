"""Picks the earlier exchanges that are nearest in meaning to the user's request."""

from collections.abc import Sequence
from functools import cache

from harness.context.exchanges import Exchange
from harness.context.helpers import Similarity
from harness.context.kinds import source_of

_PASSAGE_CHARS = 400
_QUERY_CHARS = 1000
_OPENING_PASSAGES = 3
"""An exchange is indexed by so many passages from its start, and by its last."""


class Retriever:
    def __init__(self, similarity: Similarity) -> None:
        self._similarity = similarity
        self._passages = cache(_passages)

    def nearest(self, past: Sequence[Exchange], query: str, count: int) -> list[Exchange]:
        """In the order in which they happened."""
        if len(past) <= count:
            return list(past)
        scores = [max(self._similarity.scores(query[:_QUERY_CHARS], self._passages(e))) for e in past]
        best = sorted(range(len(past)), key=lambda at: (scores[at], at))[-count:]
        return [past[at] for at in sorted(best)]


def _passages(exchange: Exchange) -> list[str]:
    head, *results = exchange
    text = " ".join(" ".join((head.text, *map(source_of, head.calls), *(r.text for r in results))).split())
    passages = [text[at : at + _PASSAGE_CHARS] for at in range(0, len(text), _PASSAGE_CHARS)]
    if len(passages) > _OPENING_PASSAGES:
        passages[_OPENING_PASSAGES:] = [text[-_PASSAGE_CHARS:]]
    return passages or [""]
