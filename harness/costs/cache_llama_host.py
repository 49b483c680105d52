"""How llama-server keeps several conversations.

The rules are those of `server-slot-sched.cpp`, with default options and one request at a time.
"""

from collections import Counter
from dataclasses import dataclass

from harness.costs.cache_base import Entry, Shelf
from harness.costs.cache_llama import Checkpoint, LlamaSlot
from harness.costs.cache_ring import Ring
from harness.prompts.tokens import Tokens

HOST_CACHE_BYTES = 8192 * 2**20
# Stands in for the limit in bytes when we do not know the architecture, and so the size of an entry.
MAX_UNSIZED_ENTRIES = 4


@dataclass(eq=False, kw_only=True)
class _Parked(Entry):
    size_bytes: int  # with its checkpoints
    checkpoints: list[Checkpoint]
    ring: Ring | None


class LlamaServer(LlamaSlot):
    """The server's slots and its host cache.

    An idle slot is moved to the host cache as soon as another starts work, so only one is ever filled.
    """

    def _start_empty(self) -> None:
        super()._start_empty()
        self._shelf: Shelf[_Parked] = Shelf()
        self._other_holders: Counter[int] = Counter()

    def _recall(self, prompt: Tokens) -> int:
        self._note_retained()
        self._shelf.compare(prompt)
        live_tokens = prompt.shared_with(self.live)
        shared_tokens = max([live_tokens, *(entry.shared_tokens for entry in self._shelf.entries)])
        pinned = self._pinned and live_tokens == len(self.live)
        if live_tokens / len(prompt) <= 0.1 and not pinned:
            # An empty slot takes the request, and searches the host cache before the old slot is put there.
            best = self._take_nearest(prompt, 0, -1)
            self._park()
            self._resume(best)
        elif (kept_share := live_tokens / len(self.live)) < 0.5:
            self._park()
            if best := self._take_nearest(prompt, live_tokens, kept_share):
                self._resume(best)
        super()._recall(prompt)
        return shared_tokens

    def _take_nearest(self, prompt: Tokens, best_tokens: int, best_share: float) -> _Parked | None:
        """An entry must beat the best so far both in tokens shared and in the share of itself kept."""
        self._shelf.compare(prompt)
        best = None
        for entry in self._shelf.entries:
            share = entry.shared_tokens / len(entry.tokens)
            if share >= 0.25 and share > best_share and entry.shared_tokens > best_tokens:
                best, best_tokens, best_share = entry, entry.shared_tokens, share
        if best:
            self._shelf.entries.remove(best)
        return best

    def _resume(self, entry: _Parked | None) -> None:
        while self._checkpoints:
            self._drop(self._checkpoints.pop().key)
        if entry:
            self._restore(entry.key, entry.tokens, partial=False)
            self._drop(entry.key)
            self._checkpoints, self._ring = entry.checkpoints, entry.ring
        else:
            self._rewind(0)

    def _park(self) -> None:
        self._shelf.compare(self.live)
        entries = self._shelf.entries
        needed_bytes = self._snapshot_bytes(partial=False) + sum(
            self._sizes[each.key] for each in self._checkpoints
        )
        if not len(self.live) or needed_bytes > HOST_CACHE_BYTES:
            return
        if any(entry.shared_tokens == len(self.live) for entry in entries):
            return
        for entry in [entry for entry in entries if entry.shared_tokens == len(entry.tokens)]:
            self._evict(entry)
        held_bytes = sum(entry.size_bytes for entry in entries)
        while held_bytes + needed_bytes > HOST_CACHE_BYTES or (
            not self._sizes_known and len(entries) >= MAX_UNSIZED_ENTRIES
        ):
            held_bytes -= entries[0].size_bytes
            self._evict(entries[0])
        # The slot and the entry now share their checkpoints.
        for checkpoint in self._checkpoints:
            self._other_holders[checkpoint.key] += 1
        key, checkpoints = self._save(partial=False), list(self._checkpoints)
        self._shelf.add(
            _Parked(key, self.live, size_bytes=needed_bytes, checkpoints=checkpoints, ring=self._saved_ring())
        )

    def _evict(self, entry: _Parked) -> None:
        self._shelf.entries.remove(entry)
        for key in (entry.key, *(checkpoint.key for checkpoint in entry.checkpoints)):
            self._drop(key)

    def _drop(self, key: int) -> None:
        if self._other_holders[key]:
            self._other_holders[key] -= 1
        else:
            super()._drop(key)
