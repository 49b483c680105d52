"""What we need from an inference engine. Engines live only inside the worker process."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from harness.costs.memory import Memory
from harness.engines.devices import Placement
from harness.prompts.tokens import Ids


class Refused(Exception):
    """The engine cannot do a step as written."""


class Engine(Protocol):
    """One loaded model, its live sequence, and snapshots of that by key."""

    # Weights read through a memory map, which the process's footprint leaves out.
    mapped_bytes: int
    vocabulary_tokens: int

    def feed(self, ids: Ids, logits: bool) -> None:
        """Append tokens. The device may still be at work when this returns."""

    def wait(self) -> None:
        """Return once the device has finished."""

    def decode(self, ids: Ids) -> list[float]:
        """Append tokens singly, as generation does. Returns the seconds that each took."""

    def logits(self) -> NDArray[np.float32]:
        """Of the last token. Waits for the device by itself, whatever `wait` does."""

    def feed_scoring(self, ids: Ids) -> NDArray[np.float32]:
        """Append up to `draft_tokens` + 1 tokens, and return the logits after each."""

    def clear(self) -> None: ...

    def rewind(self, from_tokens: int, to_tokens: int) -> None: ...

    def save(self, key: int, partial: bool) -> None: ...

    def restore(self, key: int, tokens: int, partial: bool) -> None: ...

    def drop(self, key: int) -> None: ...

    def write(self, path: Path) -> None:
        """Store the live sequence in the engine's own format."""

    def read(self, path: Path) -> None: ...

    def memory(self) -> Memory:
        """The peak since `reset_peak`."""

    def reset_peak(self) -> None: ...

    def placement(self) -> Placement: ...

    def describe(self) -> dict[str, Any]: ...

    def close(self) -> None: ...
