"""What all cache policies share: the live sequence, the snapshots held, and the steps written so far."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

from harness.costs.memory import Settings, snapshot_bytes
from harness.costs.ops import Clear, Drop, Feed, Op, Restore, Rewind, Save
from harness.models.model import Model
from harness.prompts.tokens import Tokens


@dataclass(frozen=True)
class Turns:
    """Where a prompt's user messages start, in tokens, ascending. The first ends the system block."""

    user_starts: tuple[int, ...] = ()
    ends_with_user: bool = False
    # The template's opening of a user message, which mlx_lm.server counts with the system block.
    user_header_tokens: int = 0


@dataclass(frozen=True)
class Script:
    """One request: run `prefill` under the clock, feed `reply` outside it, then run `after`."""

    shared_tokens: int
    reused_tokens: int
    prefill: tuple[Op, ...]
    reply: Tokens
    after: tuple[Op, ...]
    retained_bytes: int | None  # the most held in snapshots, beside the live sequence, during the request
    retained_by_feed: tuple[int, ...]  # the same at each feed of `prefill`, where sizes are known


@dataclass(eq=False)
class Entry:
    """A snapshot of a whole sequence."""

    key: int
    tokens: Tokens
    shared_tokens: int = 0  # with whatever its shelf was last compared with


Kept = TypeVar("Kept", bound=Entry)


class Shelf(Generic[Kept]):
    """Entries, oldest first, each knowing the prefix it shares with the last tokens compared."""

    def __init__(self) -> None:
        self.entries: list[Kept] = []
        self._compared = Tokens()

    def compare(self, tokens: Tokens) -> None:
        # Of the three prefixes that three sequences share, the two shortest are equal. So only an entry
        # that left the previous tokens at the very place these do has to be read.
        common = tokens.shared_with(self._compared)
        for entry in self.entries:
            if entry.shared_tokens == common < min(len(entry.tokens), len(tokens)):
                entry.shared_tokens = tokens.shared_with(entry.tokens)
            else:
                entry.shared_tokens = min(entry.shared_tokens, common)
        self._compared = tokens

    def add(self, entry: Kept) -> None:
        entry.shared_tokens = entry.tokens.shared_with(self._compared)
        self.entries.append(entry)


class Cache(ABC):
    live: Tokens

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._keys = count()
        self._sizes: dict[int, int] = {}
        self._sizes_known = snapshot_bytes(model, settings, 1, False) is not None
        self._retained_bytes = 0
        self._retained_by_feed: list[int] = []
        self._ops: list[Op] = []
        self._start_empty()

    def serve(self, prompt: Tokens, reply: Tokens, turns: Turns) -> Script:
        if not len(prompt):
            raise ValueError("An empty prompt cannot be served.")
        self._retained_bytes, self._retained_by_feed = 0, []
        shared_tokens = self._recall(prompt)
        reused_tokens = len(self.live)
        self._prefill(prompt, turns)
        prefill = self._take_ops()
        reply = self._cached_part(reply)[: max(0, self._settings.window_tokens - len(prompt))]
        self._extend(prompt + reply)
        self._finish()
        retained_bytes = self._retained_bytes if self._sizes_known or not self._sizes else None
        return Script(
            shared_tokens,
            reused_tokens,
            prefill,
            reply,
            self._take_ops(),
            retained_bytes,
            tuple(self._retained_by_feed),
        )

    def note_generated(self, tokens: Tokens) -> None:
        """Tokens that the engine has added to the live sequence by itself, after a script was run."""
        self._extend(self.live + tokens)

    def prime(self, prefix: Tokens) -> tuple[Op, ...]:
        """Cache a prefix so that the next prompt to extend it reuses all of it, on any architecture."""
        if len(prefix):
            self._recall(prefix)
            self._feed(prefix, len(prefix))
            self._pin()
        return self._take_ops()

    def clear(self) -> tuple[Op, ...]:
        """Forget everything, snapshots too."""
        drops = tuple(map(Drop, self._sizes))
        self._sizes.clear()
        self._start_empty()
        return (Clear(), *drops)

    def keep_only_live(self) -> tuple[Op, ...]:
        """Steps to run before a restore from a file, which holds the live sequence and no snapshots."""
        drops = self._forget_snapshots()
        self._pin()
        return drops

    # Each policy fills in these.

    def _forget_snapshots(self) -> tuple[Op, ...]:
        live, drops = self.live, self.clear()[1:]
        self.live = live
        return drops

    def _start_empty(self) -> None:
        self.live = Tokens()

    @abstractmethod
    def _recall(self, prompt: Tokens) -> int:
        """Make the live sequence the part of the prompt that is reused. Returns the tokens shared."""

    def _prefill(self, prompt: Tokens, turns: Turns) -> None:
        self._feed(prompt, len(prompt))

    def _cached_part(self, reply: Tokens) -> Tokens:
        return reply

    def _finish(self) -> None:  # noqa: B027
        """Keep what the server keeps once the reply is complete."""

    def _pin(self) -> None:  # noqa: B027
        """Make sure that the live sequence, as it is now, can be come back to."""

    # The rest write steps, keeping our picture of the engine in step with them.

    def _feed(self, prompt: Tokens, to_tokens: int) -> None:
        depth_tokens = len(self.live)
        self._ops.append(Feed(prompt[depth_tokens:to_tokens], depth_tokens, to_tokens == len(prompt)))
        self._extend(prompt[:to_tokens])
        self._retained_by_feed.append(sum(self._sizes.values()))

    def _extend(self, live: Tokens) -> None:
        self.live = live
        self._note_retained()

    def _rewind(self, to_tokens: int) -> None:
        if to_tokens < len(self.live):
            self._ops.append(Rewind(to_tokens) if to_tokens else Clear())
            self.live = self.live[:to_tokens]

    def _save(self, partial: bool) -> int:
        key = next(self._keys)
        self._sizes[key] = self._snapshot_bytes(partial)
        self._ops.append(Save(key, len(self.live), partial))
        return key

    def _snapshot_bytes(self, partial: bool) -> int:
        return snapshot_bytes(self._model, self._settings, len(self.live), partial) or 0

    def _restore(self, key: int, live: Tokens, partial: bool) -> None:
        self._ops.append(Restore(key, len(live), partial))
        self.live = live

    def _drop(self, key: int) -> None:
        del self._sizes[key]
        self._ops.append(Drop(key))

    def _note_retained(self) -> None:
        self._retained_bytes = max(self._retained_bytes, sum(self._sizes.values()))

    def _take_ops(self) -> tuple[Op, ...]:
        ops, self._ops = tuple(self._ops), []
        return ops
