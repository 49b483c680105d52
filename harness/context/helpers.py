"""What steps need from outside, passed in so that this package runs no model itself."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from harness.context.condition import CannotBuild
from harness.context.user_steps import UserStep
from harness.sessions.model import Message, Request

Vector = NDArray[np.float32]
Write = Callable[[Request, int], Message]
"""The model's reply to a request, with about so many tokens of text at most."""


class Embedder(Protocol):
    def embed(self, text: str) -> tuple[Vector, float]:
        """A unit vector, and the seconds that it took when it was first computed."""

    def footprint(self) -> tuple[float, int]:
        """The seconds that loading took, and the bytes that it holds."""


@dataclass(frozen=True)
class Helpers:
    embedder: Embedder | None = None
    writer: Callable[[], AbstractContextManager[Write]] | None = None
    """Opened for one list of requests and then closed, so that it holds no memory during measurement."""
    steps: Mapping[str, UserStep] = field(default_factory=dict)


class Similarity:
    """Compares texts for one cell, and charges it for each text once, as an agent with an index would pay."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self._embedded: dict[str, tuple[Vector, float]] = {}

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        wanted = self._vector(query)
        return [float(self._vector(text) @ wanted) for text in texts]

    def cost(self) -> tuple[float, int]:
        """Seconds and bytes, with the model's own."""
        if not (self._embedder and self._embedded):
            return 0.0, 0
        load_seconds, model_bytes = self._embedder.footprint()
        vectors, seconds = zip(*self._embedded.values(), strict=True)
        return load_seconds + sum(seconds), model_bytes + sum(vector.nbytes for vector in vectors)

    def _vector(self, text: str) -> Vector:
        if text not in self._embedded:
            if not self._embedder:
                raise CannotBuild("this step needs an embedding model, and none was given")
            self._embedded[text] = self._embedder.embed(text)
        return self._embedded[text][0]
