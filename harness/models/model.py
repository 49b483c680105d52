"""A model as planning sees it: everything but the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from harness.models.shape import Engine, Shape
from harness.models.source import Source

__all__ = ["Engine", "Model", "Tokenizer"]


class Tokenizer(Protocol):
    @property
    def markers(self) -> tuple[str, ...]:
        """Tokens before which any text may be cut without changing its ids."""

    def encode(self, text: str) -> NDArray[np.int32]:
        """Parses special tokens, adds no BOS, and never truncates or pads."""

    def encode_all(self, texts: Sequence[str]) -> list[NDArray[np.int32]]: ...

    def decode(self, ids: Sequence[int] | NDArray[np.int32]) -> str:
        """Keeps special tokens."""

    def token_starts(self, text: str) -> NDArray[np.int64]:
        """The character offset of each token of `encode(text)`."""


@dataclass(frozen=True, eq=False)
class Model:
    name: str  # safe to publish: a local model keeps only the last part of its path
    engine: Engine
    tokenizer: Tokenizer
    chat_template: str | None
    bos_token: str
    eos_token: str
    stop_ids: frozenset[int]
    window_tokens: int | None
    shape: Shape
    source: Source | None  # None behind a server

    @property
    def weights_bytes(self) -> int | None:
        """As the engine will hold them; estimated where they have yet to be converted."""
        return self.source.weights_bytes if self.source else None
