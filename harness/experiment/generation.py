"""Greedy generation and next-token logits from prompts that share prefixes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from harness.costs.cache import Cache, open_cache
from harness.costs.memory import Settings
from harness.engines.worker import EngineStopped
from harness.experiment.host import Host
from harness.experiment.plan import turns_of
from harness.models.model import Model
from harness.prompts.probing import opens_thinking
from harness.prompts.renderer import Prompt
from harness.prompts.tokens import Tokens

_DRAFT_TOKENS = 15
_TOKENS_BETWEEN_LOOKS = 4
_PROMPT_HINT_TOKENS = 512
_MATCH_TOKENS = (4, 3, 2)
_START = [0] * (_MATCH_TOKENS[0] - 1)


def can_rewind(model: Model) -> bool:
    """Whether its cache can be cut back to any length. One that we do not know is taken not to."""
    shape = model.shape
    return bool(shape.layers) and not shape.recurrent and not shape.sliding_window_tokens


class Generator:
    """Raises EngineStopped if the worker goes, and starts another for the next prompt."""

    def __init__(self, host: Host) -> None:
        self._host, self._model = host, host.model
        self._rewinds = can_rewind(host.model)
        self._open: tuple[Settings, Cache] | None = None

    def logits(self, settings: Settings, prompt: Prompt, continuation: Sequence[int]) -> NDArray[np.float32]:
        self._serve(settings, prompt, continuation)
        return self._host.worker.logits()

    def reply(
        self, settings: Settings, prompt: Prompt, limit_tokens: int, hints: Sequence[Sequence[int]] = ()
    ) -> Iterator[list[int]]:
        """The reply so far, as it grows to a stop token or the limit.

        `hints` are replies that this one may resemble. Guesses from them are checked in one batch, which
        is quicker than a token at a time, and only what the model would have chosen is kept.
        """
        cache, worker, stop_ids = self._serve(settings, prompt, ()), self._host.worker, self._model.stop_ids
        sources = [_as_text([*_START, *hint]) for hint in hints]
        sources.append(_as_text(prompt.tokens[-_PROMPT_HINT_TOKENS:].ids().tolist()))
        ids: list[int] = []
        while (room_tokens := limit_tokens - len(ids)) > 0 and not (ids and ids[-1] in stop_ids):
            opened, self._open = self._open, None
            if self._rewinds:
                guess = _guess([*_START, *ids, int(worker.logits().argmax())], sources)
                new = worker.generate_guessed(guess[: room_tokens - 1], stop_ids)
            else:
                new = worker.generate(min(_TOKENS_BETWEEN_LOOKS, room_tokens), stop_ids)
            self._open = opened
            cache.note_generated(Tokens.of(new))
            ids = ids + new
            yield ids

    def _serve(self, settings: Settings, prompt: Prompt, continuation: Sequence[int]) -> Cache:
        settings = replace(settings, prefill_step_tokens=None, draft_tokens=_DRAFT_TOKENS * self._rewinds)
        try:
            if not self._open or self._open[0] != settings:
                self._host.start(settings)
                policy = open_cache("single" if self._rewinds else "checkpoints", self._model, settings)
                self._open = settings, policy
            script = self._open[1].serve(prompt.tokens + Tokens.of(continuation), Tokens(), turns_of(prompt))
            self._host.run((*script.prefill, *script.after))
        except EngineStopped:
            self._open = None
            raise
        return self._open[1]


def reply_opening(prompt: Prompt) -> str:
    """Some templates end the prompt inside a think block, where a call or an answer is only a draft."""
    return "<think>" if opens_thinking(prompt.text) else ""


def _as_text(ids: Sequence[int]) -> str:
    """A character for each token, so that `str.find` does the searching."""
    return "".join(map(chr, ids))


def _guess(ids: list[int], sources: list[str]) -> list[int]:
    """What followed the reply's last tokens in a source. A shorter match earns a shorter guess."""
    for size_tokens in _MATCH_TOKENS:
        ending = _as_text(ids[-size_tokens:])
        for source in sources:
            if following := source.partition(ending)[2]:
                return list(map(ord, following[: min(_DRAFT_TOKENS, size_tokens**2)]))
    return []
