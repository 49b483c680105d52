"""One model, loaded in a process of its own, so that peaks don't mix and a crash is only an outcome."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from harness.costs.memory import Memory, Settings, can_quantise_kv
from harness.costs.ops import Op
from harness.engines.devices import Placement
from harness.engines.engine import Refused
from harness.engines.process import EngineStopped, Process, one_line
from harness.engines.residency import page_cached
from harness.errors import UserError
from harness.models import Model, Weights
from harness.models.packages import PACKAGE_NAMES
from harness.models.source import SPLIT
from harness.prompts.tokens import Tokens

__all__ = ["EngineStopped", "Load", "Refused", "Worker", "check_settings"]


@dataclass(frozen=True)
class Load:
    seconds: float
    page_cached: bool | None  # whether the file was already in memory


class Worker:
    """Starts on creation. Any call raises EngineStopped once the process has gone, until `restart`."""

    def __init__(self, model: Model, weights: Weights, settings: Settings, budget_bytes: int | None) -> None:
        check_settings(model, settings)
        self._model, self._path = model, weights.path
        self._settings, self._budget_bytes = settings, budget_bytes
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.stop("crashed", "The worker was closed.")

    @property
    def pid(self) -> int:
        return self._process.pid

    def restart(self) -> Load:
        """Start a new process, with an empty cache and no snapshots."""
        self.close()
        return self._start()

    def reload(self) -> Load:
        """Unload, which also forgets the cache and snapshots, then time loading again in this process."""
        self._call("unload")
        cached, start = self._weights_cached(), time.perf_counter()
        self._load()
        return Load(time.perf_counter() - start, cached)

    def run(self, ops: Sequence[Op]) -> float:
        """Seconds until the device has finished these steps. Raises Refused at one that cannot be done."""
        return float(self._call("run", ops))

    def run_and_collect(self, ops: Sequence[Op]) -> tuple[float, float]:
        """As `run`, and how long the logits took to arrive after the clock had stopped."""
        return cast(tuple[float, float], self._call("run_and_collect", ops))

    def time_decode(self, tokens: Tokens) -> list[float]:
        """Seconds for each token, fed singly as in generation. The tokens stay in the cache."""
        return list(self._call("time_decode", tokens))

    def logits(self) -> NDArray[np.float32]:
        return cast(NDArray[np.float32], self._call("logits"))

    def generate(self, max_tokens: int, stop_ids: Collection[int]) -> list[int]:
        """Continue greedily, up to and including a stop id or until the window is full.

        Every token returned is in the cache, so another call carries on.
        """
        return list(self._call("generate", max_tokens, frozenset(stop_ids)))

    def generate_guessed(self, guess: Sequence[int], stop_ids: Collection[int]) -> list[int]:
        """As `generate`: the next token, then as much of the guess at what follows it as proves right."""
        return list(self._call("generate_guessed", list(guess), frozenset(stop_ids)))

    def depth_tokens(self) -> int:
        return int(self._call("depth_tokens"))

    def restore_from_disk(self) -> Load:
        """Write the live sequence to a private file, empty it, and time reading it back."""
        path = self._process.scratch / "cache.safetensors"
        try:
            return Load(*self._call("restore_from_disk", path))
        finally:
            path.unlink(missing_ok=True)

    def memory(self) -> Memory:
        """The peak since loading or `reset_peak`."""
        return cast(Memory, self._call("memory"))

    def reset_peak(self) -> None:
        self._call("reset_peak")

    def placement(self) -> Placement:
        return cast(Placement, self._call("placement"))

    def describe(self) -> dict[str, Any]:
        return dict(self._call("describe"))

    def _start(self) -> Load:
        cached, start = self._weights_cached(), time.perf_counter()
        self._process = Process(self._budget_bytes)
        kind, value = self._process.call("prepare", self._model.engine, self._budget_bytes)
        if kind != "ok":
            self.close()
            raise UserError(
                f"{self._model.name} needs {PACKAGE_NAMES[self._model.engine]}, which cannot be imported "
                f"({one_line(value)}). Install it again."
            )
        self._interpreter_bytes: int = value
        self._load()
        return Load(time.perf_counter() - start, cached)

    def _load(self) -> None:
        self._process.adjustment_bytes = -self._interpreter_bytes
        try:
            kind, value = self._process.call("load", self._path, self._settings)
        except EngineStopped as stopped:
            if stopped.outcome == "out_of_memory":
                raise
            kind, value = "failed", stopped.detail
        if kind != "ok":
            self.close()
            quantised = self._settings.kv_bits != 16
            remedy = "Try kv_bits = 16, or" if quantised else "Download it again, or"
            raise UserError(
                f"{PACKAGE_NAMES[self._model.engine]} cannot run {self._model.name}: {one_line(value)}. "
                f"{remedy} choose another model."
            )
        self._process.adjustment_bytes += value

    def _call(self, method: str, *arguments: object) -> Any:
        kind, value = self._process.call(method, *arguments)
        if kind == "ok":
            return value
        if kind == "refused":
            raise Refused(value)
        stopped = self._process.stop("crashed", f"The engine failed: {one_line(value)}")
        if kind == "disk":
            raise UserError(
                f"The cache could not be kept in a temporary file: {one_line(value)}. "
                "Free some disk space, or point TMPDIR at another disk."
            )
        raise stopped

    def _weights_cached(self) -> bool | None:
        if self._path.is_dir():
            return page_cached(list(self._path.glob("*.safetensors")))
        # The shards of a split GGUF differ only in their number.
        name = _unnumbered(self._path)
        return page_cached([path for path in self._path.parent.glob("*") if _unnumbered(path) == name])


def _unnumbered(path: Path) -> str:
    return SPLIT.sub(r"-of-\2", path.name)


def check_settings(model: Model, settings: Settings) -> None:
    if settings.kv_bits != 16 and not can_quantise_kv(model):
        sliding = model.engine == "mlx" and model.shape.sliding_window_tokens
        part = "sliding-window layers" if sliding else "attention heads"
        raise UserError(
            f"{PACKAGE_NAMES[model.engine]} cannot quantise the KV cache of {model.name}'s {part}. "
            "Use kv_bits = 16."
        )
