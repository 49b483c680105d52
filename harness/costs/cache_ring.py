"""How far llama.cpp can rewind a sliding-window model.

Sliding layers write into a ring a little larger than their window. While the ring is filled in order, what
it still holds is known exactly. Once it is not (after rewinding across its seam, say) cells are overwritten
in an order that depends on batch sizes, so we count on no more than the window itself.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Ring:
    window_tokens: int
    cells: int
    oldest: int = 0  # the first position that is surely still held
    origin: int | None = 0  # a position that lies in cell 0; None when out of order
    deepest_tokens: int = 0

    def fed(self, depth_tokens: int) -> "Ring":
        held_tokens = self.window_tokens if self.origin is None else self.cells
        oldest = max(self.oldest, depth_tokens - held_tokens)
        return replace(self, oldest=oldest, deepest_tokens=max(self.deepest_tokens, depth_tokens))

    def rewound(self, to_tokens: int) -> "Ring":
        if not to_tokens:
            return Ring(self.window_tokens, self.cells)
        return self if self._in_order(to_tokens, self.deepest_tokens) else replace(self, origin=None)

    def saved(self, depth_tokens: int) -> "Ring":
        """The ring after restoring a snapshot taken now, which holds only the window, in cell order."""
        oldest = max(self.oldest, depth_tokens - self.window_tokens)
        origin = oldest if self._in_order(oldest, depth_tokens) else None
        return Ring(self.window_tokens, self.cells, oldest, origin, depth_tokens)

    def reaches(self, to_tokens: int) -> bool:
        return self.oldest <= max(0, to_tokens - self.window_tokens + 1)

    def _in_order(self, start: int, stop: int) -> bool:
        if self.origin is None:
            return False
        return (start - self.origin) // self.cells == (stop - 1 - self.origin) // self.cells
