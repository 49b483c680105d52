"""What mlx-lm keeps between requests, called directly or through mlx_lm.server.

The server's rules are those of `LRUPromptCache` and `ResponseGenerator`, with default options.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from harness.costs.cache_base import Cache, Entry, Shelf, Turns
from harness.prompts.tokens import Tokens

MAX_ENTRIES = 10
THINK_OPENERS = ("<think>", "<longcat_think>", "<|think:start|>", "<|channel>")
THINK_TAIL_TOKENS = 11

Kind = Literal["assistant", "user", "system"]


@dataclass(eq=False, kw_only=True)
class _Stored(Entry):
    kind: Kind


class MlxSingle(Cache):
    def _recall(self, prompt: Tokens) -> int:
        shared_tokens = prompt.shared_with(self.live)
        wanted_tokens = min(shared_tokens, len(prompt) - 1)
        reachable = wanted_tokens == len(self.live) or self._trimmable(self.live)
        self._rewind(wanted_tokens if reachable else 0)
        return shared_tokens

    def _trimmable(self, tokens: Tokens) -> bool:
        window_tokens = self._model.shape.sliding_window_tokens
        return not self._model.shape.recurrent and (window_tokens is None or len(tokens) < window_tokens)


class MlxServer(MlxSingle):
    """Every request works on a copy of the nearest of up to ten stored caches."""

    def _start_empty(self) -> None:
        super()._start_empty()
        self._shelf: Shelf[_Stored] = Shelf()

    def _recall(self, prompt: Tokens) -> int:
        self._shelf.compare(prompt)
        entries = self._shelf.entries
        shared_tokens = max((entry.shared_tokens for entry in entries), default=0)
        # An entry equal to the prompt breaks the real server. We trim it like a longer one.
        prefixes = (entry for entry in entries if 1 < entry.shared_tokens == len(entry.tokens) < len(prompt))
        best = max(prefixes, key=_length, default=None)
        if shared_tokens > (_length(best) if best else 0):
            longer = min((entry for entry in entries if entry.shared_tokens == shared_tokens), key=_length)
            if self._trimmable(longer.tokens):
                best = longer
        if best:
            self._restore(best.key, best.tokens, partial=False)
        self._rewind(min(best.shared_tokens, len(prompt) - 1) if best else 0)
        return shared_tokens

    def _prefill(self, prompt: Tokens, turns: Turns) -> None:
        # A quantised KV cache selects the server's sequential path, which has no checkpoints.
        if self._settings.kv_bits == 16:
            for end_tokens, kind in self._segments(prompt, turns):
                if len(self.live) < end_tokens < len(prompt):
                    self._feed(prompt, end_tokens)
                    self._store(kind)
        self._feed(prompt, len(prompt))

    def _segments(self, prompt: Tokens, turns: Turns) -> list[tuple[int, Kind]]:
        last_tokens = len(prompt) - 1
        if not turns.ends_with_user:
            return [(last_tokens, "assistant")]
        tail = [token for piece in prompt[-THINK_TAIL_TOKENS:].pieces for token in piece.tolist()]
        openers = (at for at, token in enumerate(tail, len(prompt) - len(tail)) if token in self._think_ids)
        system_tokens = turns.user_starts[0] + turns.user_header_tokens if turns.user_starts else 0
        user_tokens = max(openers, default=last_tokens)
        return [(system_tokens, "system"), (user_tokens, "user"), (last_tokens, "assistant")]

    @cached_property
    def _think_ids(self) -> set[int]:
        return {int(ids[0]) for ids in map(self._model.tokenizer.encode, THINK_OPENERS) if len(ids) == 1}

    def _finish(self) -> None:
        self._store("assistant")

    def _pin(self) -> None:
        self._store("system")

    def _store(self, kind: Kind) -> None:
        # A copy shares the live buffers until the next write, so only feeding raises the bytes retained.
        self._shelf.compare(self.live)
        trimmable = self._trimmable(self.live)
        for entry in list(self._shelf.entries):
            if entry.shared_tokens == len(entry.tokens) and (trimmable or _length(entry) == len(self.live)):
                self._evict(entry)
        self._shelf.add(_Stored(self._save(partial=False), self.live, kind=kind))
        if len(self._shelf.entries) > MAX_ENTRIES:
            self._evict(self._victim())

    def _victim(self) -> _Stored:
        assistant, user, system = (
            [entry for entry in self._shelf.entries if entry.kind == kind]
            for kind in ("assistant", "user", "system")
        )
        for queue, following in ((assistant, user), (user, system)):
            if queue and len(queue) >= len(following):
                return queue[0]
        return system[0]

    def _evict(self, entry: _Stored) -> None:
        self._shelf.entries.remove(entry)
        self._drop(entry.key)


class MlxConversation(MlxServer):
    """The server's checkpoints for one conversation: whatever the prompt departs from is dropped."""

    def _recall(self, prompt: Tokens) -> int:
        shared_tokens = super()._recall(prompt)
        for entry in list(self._shelf.entries):
            if entry.shared_tokens < len(entry.tokens):
                self._evict(entry)
        return shared_tokens


def _length(entry: Entry) -> int:
    return len(entry.tokens)
