"""Token sequences that share their storage.

The prompts of a long session add up to tens of millions of tokens, nearly all repeats. Holding each
prompt as a tuple of shared arrays keeps memory near the session's own size and makes comparison quick.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Tokens:
    pieces: tuple[Ids, ...] = ()
    count: int = 0

    @classmethod
    def of(cls, ids: Iterable[int]) -> "Tokens":
        piece = np.fromiter(ids, dtype=np.int32)
        return cls((piece,), len(piece))

    def __len__(self) -> int:
        return self.count

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.pieces + other.pieces, self.count + other.count)

    def __getitem__(self, span: slice) -> "Tokens":
        start, stop, _ = span.indices(self.count)
        if start >= stop:
            return Tokens()
        # Walk from the end, where nearly every cut falls.
        last, end = len(self.pieces) - 1, self.count
        while end - len(self.pieces[last]) >= stop:
            end -= len(self.pieces[last])
            last -= 1
        first, begin = (last, end - len(self.pieces[last])) if start else (0, 0)
        while begin > start:
            first -= 1
            begin -= len(self.pieces[first])
        pieces = list(self.pieces[first : last + 1])
        if end > stop:
            pieces[-1] = pieces[-1][: stop - end]
        if begin < start:
            pieces[0] = pieces[0][start - begin :]
        return Tokens(tuple(pieces), stop - start)

    def ids(self) -> Ids:
        return np.concatenate(self.pieces) if self.pieces else np.empty(0, dtype=np.int32)

    def shared_with(self, other: "Tokens") -> int:
        """The length of the common prefix."""
        shared = same = 0
        for mine, theirs in zip(self.pieces, other.pieces, strict=False):
            if mine is not theirs:
                break
            shared += len(mine)
            same += 1
        rest = filter(len, other.pieces[same:])
        theirs = np.empty(0, dtype=np.int32)
        for mine in self.pieces[same:]:
            while len(mine):
                if not len(theirs) and not len(theirs := next(rest, theirs)):
                    return shared
                size = min(len(mine), len(theirs))
                differences = np.flatnonzero(mine[:size] != theirs[:size])
                if len(differences):
                    return shared + int(differences[0])
                shared += size
                mine, theirs = mine[size:], theirs[size:]
        return shared
