"""Records that name their parents, as a tree with no cycles, in whatever order they were written."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from harness.jsonvalues import as_text


class Links:
    """Records are known by their place. A root names None; an unknown parent is the record before."""

    def __init__(self, ids: Sequence[Any], parent_ids: Sequence[Any]) -> None:
        self.orphans: list[int] = []
        """Records that name a parent which is missing, or which descends from them."""
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(ids):
            if as_text(name):
                self._places[name].append(place)
        self._parents = [self._parent(name, place) for place, name in enumerate(parent_ids)]
        self._break_cycles()
        self._last_child = {parent: place for place, parent in enumerate(self._parents)}

    def find(self, name: Any, place: int) -> int | None:
        """The record of that id: the nearest before `place`, or else the first from it on."""
        places = self._places.get(as_text(name))
        return places[max(bisect_left(places, place) - 1, 0)] if places else None

    def in_order(self) -> Iterator[int]:
        """The places in the order of the file, except that a parent comes before its child."""
        done: set[int] = set()
        for start in range(len(self._parents)):
            line: list[int] = []
            place: int | None = start
            while place is not None and place not in done:
                line.append(place)
                place = self._parents[place]
            done.update(line)
            yield from reversed(line)

    def branches(self, ends: Iterable[int]) -> Iterator[tuple[list[int], set[int]]]:
        """For each end not yet passed, the path from its root through it, and the places passed before."""
        done: set[int] = set()
        for end in ends:
            if end not in done:
                # A child can be written before its parent, so an end need not be a leaf.
                while end in self._last_child:
                    end = self._last_child[end]
                path = [end]
                while (parent := self._parents[path[-1]]) is not None:
                    path.append(parent)
                yield path[::-1], done
                done.update(path)

    def _parent(self, name: Any, place: int) -> int | None:
        if name is None:
            return None
        if (found := self.find(name, place)) is not None:
            return found
        if name:
            self.orphans.append(place)
        return place - 1 if place else None

    def _break_cycles(self) -> None:
        reached_from: dict[int, int] = {}
        for start in range(len(self._parents)):
            trail: list[int] = []
            place: int | None = start
            while place is not None and place not in reached_from:
                reached_from[place] = start
                trail.append(place)
                place = self._parents[place]
            if place is not None and reached_from[place] == start and trail:
                first = min(trail[trail.index(place) :])
                # Everything before `start` is known to reach a root.
                self._parents[first] = start - 1 if start else None
                self.orphans.append(first)
