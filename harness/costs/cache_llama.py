"""What llama.cpp keeps of one conversation, called directly or in a slot of llama-server.

The slot's rules are those of `server-context.cpp`, with default options.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace

from harness.costs.cache_base import Cache, Turns
from harness.costs.cache_ring import Ring
from harness.costs.memory import Settings, step_tokens
from harness.costs.memory_llama import cache_cells
from harness.costs.ops import Op
from harness.prompts.tokens import Tokens

MAX_CHECKPOINTS = 32
CHECKPOINT_SPACING_TOKENS = 8192
LAST_CHECKPOINT_TOKENS = 4  # before the prompt's end


def batch_sizes(settings: Settings) -> tuple[int, int]:
    """llama.cpp's n_batch and n_ubatch."""
    micro_tokens = step_tokens("llama", settings)
    return max(2048, micro_tokens), micro_tokens


@dataclass(frozen=True, eq=False)
class Checkpoint:
    key: int
    tokens: int
    ring: Ring | None


class LlamaSingle(Cache):
    def _start_empty(self) -> None:
        super()._start_empty()
        self._ring: Ring | None = None
        if (window_tokens := self._model.shape.sliding_window_tokens) and not self._model.shape.recurrent:
            cells = cache_cells(
                window_tokens, self._settings.window_tokens, step_tokens("llama", self._settings)
            )
            self._ring = Ring(window_tokens, cells)

    def _recall(self, prompt: Tokens) -> int:
        shared_tokens = prompt.shared_with(self.live)
        wanted_tokens = min(shared_tokens, len(prompt) - 1)
        self._rewind(wanted_tokens if self._reaches(wanted_tokens) else 0)
        return shared_tokens

    def _reaches(self, to_tokens: int) -> bool:
        if to_tokens == len(self.live):
            return True
        return not self._model.shape.recurrent and (not self._ring or self._ring.reaches(to_tokens))

    def _cached_part(self, reply: Tokens) -> Tokens:
        # The last token is sampled but never evaluated.
        return reply[:-1]

    def _extend(self, live: Tokens) -> None:
        if self._ring and len(live) > len(self.live):
            self._ring = self._ring.fed(len(live))
        super()._extend(live)

    def _rewind(self, to_tokens: int) -> None:
        if self._ring and to_tokens < len(self.live):
            self._ring = self._ring.rewound(to_tokens)
        super()._rewind(to_tokens)

    def _save(self, partial: bool) -> int:
        key = super()._save(partial)
        self._note_retained()
        return key

    def _forget_snapshots(self) -> tuple[Op, ...]:
        ring, drops = self._saved_ring(), super()._forget_snapshots()
        self._ring = ring
        return drops

    def _saved_ring(self) -> Ring | None:
        return self._ring and self._ring.saved(len(self.live))


class LlamaSlot(LlamaSingle):
    """One slot, which checkpoints whatever cannot be rewound."""

    def _start_empty(self) -> None:
        super()._start_empty()
        self._checkpoints: list[Checkpoint] = []
        self._pinned = False  # a primed prefix is exempt from the server's reasons to pass over a short one

    @property
    def _needs_checkpoints(self) -> bool:
        return self._model.shape.recurrent or self._ring is not None

    def _recall(self, prompt: Tokens) -> int:
        self._note_retained()
        shared_tokens = prompt.shared_with(self.live)
        reused_tokens = min(shared_tokens, len(prompt) - 1)
        # The server does not rewind a sliding model to within its first window, though it could.
        early = self._ring and reused_tokens < self._ring.window_tokens - 1 and not self._pinned
        self._pinned = False
        if early or not self._reaches(reused_tokens):
            reused_tokens = self._step_back(reused_tokens)
        self._rewind(reused_tokens)
        valid_tokens = min(shared_tokens, reused_tokens + 1)
        for checkpoint in [old for old in self._checkpoints if old.tokens > valid_tokens]:
            self._forget(checkpoint)
        return shared_tokens

    def _step_back(self, wanted_tokens: int) -> int:
        for checkpoint in reversed(self._checkpoints):
            # The server evaluates a sliding checkpoint's last token again. We do so only if its window is
            # whole, which that of a checkpoint taken right after such a step back is not.
            ring = checkpoint.ring
            redone_tokens = 1 if ring and ring.reaches(checkpoint.tokens - 1) else 0
            if checkpoint.tokens - redone_tokens <= wanted_tokens:
                self._restore(checkpoint.key, self.live[: checkpoint.tokens], partial=True)
                in_order = self._ring and self._ring.origin is not None
                # A ring that is out of order may put the restored cells anywhere.
                self._ring = ring if in_order or not ring else replace(ring, origin=None)
                return checkpoint.tokens - redone_tokens
        return 0

    def _prefill(self, prompt: Tokens, turns: Turns) -> None:
        if self._needs_checkpoints:
            self._feed_in_batches(prompt, turns.user_starts)
        self._feed(prompt, len(prompt))

    def _feed_in_batches(self, prompt: Tokens, user_starts: tuple[int, ...]) -> None:
        """Feed up to the start of the last batch. The server can checkpoint only where a batch starts."""
        batch_tokens, micro_tokens = batch_sizes(self._settings)
        offsets = (min(batch_tokens, LAST_CHECKPOINT_TOKENS + micro_tokens), LAST_CHECKPOINT_TOKENS, 0)
        last_user = user_starts[-1] if user_starts else 0
        own_keys: set[int] = set()
        start, whole = len(self.live), True
        while start < len(prompt):
            spaced = self._checkpoints[-1].tokens + CHECKPOINT_SPACING_TOKENS if self._checkpoints else 0
            following = bisect_right(user_starts, max(start, spaced))
            stops = (last_user, *user_starts[following : following + 1], *(len(prompt) - n for n in offsets))
            end = min(stop for stop in (start + batch_tokens, *stops) if stop > start)
            near_end = len(prompt) < end + micro_tokens
            due = near_end or start == last_user or (start > spaced and start in user_starts)
            # The engine cuts one long feed into whole batches itself.
            if start > len(self.live) and (due or not whole):
                self._feed(prompt, start)
            if start and due:
                own_keys.add(self._checkpoint(own_keys))
            start, whole = end, end - start == batch_tokens

    def _pin(self) -> None:
        self._pinned = True
        if self._needs_checkpoints:
            self._checkpoint(set())

    def _checkpoint(self, own_keys: set[int]) -> int:
        # Once the list is full, those that earlier requests left close to another go first.
        previous: Checkpoint | None = None
        for checkpoint in list(self._checkpoints):
            if len(self._checkpoints) + 1 < MAX_CHECKPOINTS:
                break
            close = previous and checkpoint.tokens <= previous.tokens + CHECKPOINT_SPACING_TOKENS
            if close and checkpoint.key not in own_keys:
                self._forget(checkpoint)
            else:
                previous = checkpoint
        if len(self._checkpoints) >= MAX_CHECKPOINTS:
            self._forget(self._checkpoints[0])
        for checkpoint in [old for old in self._checkpoints if old.tokens == len(self.live)]:
            self._forget(checkpoint)
        self._checkpoints.append(Checkpoint(self._save(partial=True), len(self.live), self._saved_ring()))
        return self._checkpoints[-1].key

    def _forget(self, checkpoint: Checkpoint) -> None:
        self._checkpoints.remove(checkpoint)
        self._drop(checkpoint.key)
