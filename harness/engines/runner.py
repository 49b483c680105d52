"""Runs steps on an engine, inside the worker process: checks each one, tracks depth and keeps the clock."""

import gc
import os
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.costs.memory import Memory, Settings
from harness.costs.ops import Clear, Drop, Feed, Op, Restore, Rewind, Save
from harness.engines.devices import Gpu, Placement, backends, gpus, llama_gpus
from harness.engines.engine import Engine, Refused
from harness.engines.residency import footprint_bytes, page_cached
from harness.prompts.tokens import Ids, Tokens


class Runner:
    _engine: Engine
    _open: Callable[[Path, Settings], Engine]
    _logits: Callable[[], NDArray[np.float32]] | None

    def prepare(self, engine: str, budget_bytes: int | None) -> int:
        """Import the engine and open its device. Returns what the process takes before any model does."""
        if engine == "llama":
            from harness.engines.llama import LlamaEngine

            llama_gpus()
            self._open = LlamaEngine
        else:
            from harness.engines.mlx import MlxEngine, limit_memory

            limit_memory(budget_bytes)
            self._open = MlxEngine
        return footprint_bytes(os.getpid())

    def devices(self, engine: str) -> tuple[list[str], list[Gpu]]:
        return backends(engine), gpus(engine)

    def load(self, path: Path, settings: Settings) -> int:
        """Load and warm up. Returns the bytes of weights that are mapped."""
        self._engine = self._open(path, settings)
        self._window_tokens = settings.window_tokens
        self._live = np.empty(0, dtype=np.int32)
        self._saved: dict[int, tuple[Ids, bool]] = {}
        self._logits = None
        # Three tokens reach both the batch and the single-token kernels of either engine.
        self.run([Feed(Tokens.of([0, 1]), 0, logits=False), Feed(Tokens.of([0]), 2), Clear()])
        self._engine.reset_peak()
        # A full collection over the libraries' objects would otherwise land inside some timing.
        gc.freeze()
        return self._engine.mapped_bytes

    def unload(self) -> None:
        gc.unfreeze()
        self._engine.close()
        del self._engine, self._logits
        gc.collect()

    def run(self, ops: Sequence[Op]) -> float:
        start = time.perf_counter()
        for op in ops:
            self._do(op)
        self._engine.wait()
        return time.perf_counter() - start

    def run_and_collect(self, ops: Sequence[Op]) -> tuple[float, float]:
        seconds = self.run(ops)
        start = time.perf_counter()
        self.logits()
        collected = time.perf_counter()
        # Reading them again costs only the copy, which is no part of the wait.
        self.logits()
        return seconds, max(0, (collected - start) - (time.perf_counter() - collected))

    def _do(self, op: Op) -> None:
        match op:
            case Feed(tokens, depth_tokens, logits):
                self._expect_depth(depth_tokens)
                if len(ids := self._fitting(tokens)):
                    self._engine.feed(ids, logits)
                    self._now(np.concatenate([self._live, ids]), logits)
            case Clear() | Rewind(0):
                self._engine.clear()
                self._now(self._live[:0])
            case Rewind(to_tokens):
                if not 0 < to_tokens <= len(self._live):
                    raise Refused(f"cannot rewind {len(self._live)} tokens to {to_tokens}")
                if to_tokens < len(self._live):
                    self._engine.rewind(len(self._live), to_tokens)
                    self._now(self._live[:to_tokens])
            case Save(key, tokens, partial):
                self._expect_depth(tokens)
                self._engine.save(key, partial)
                self._saved[key] = self._live, partial
            case Restore(key, tokens, partial):
                ids, saved_partial = self._snapshot(key)
                if (len(ids), saved_partial) != (tokens, partial):
                    raise Refused(f"snapshot {key} is not the one that {op} describes")
                if partial and not np.array_equal(self._live[:tokens], ids):
                    raise Refused(f"the live sequence has departed from partial snapshot {key}")
                self._engine.restore(key, tokens, partial)
                self._now(ids)
            case Drop(key):
                self._snapshot(key)
                self._engine.drop(key)
                del self._saved[key]

    def _now(self, live: Ids, has_logits: bool = False) -> None:
        self._live, self._logits = live, self._engine.logits if has_logits else None

    def _expect_depth(self, depth_tokens: int) -> None:
        if depth_tokens != len(self._live):
            raise Refused(f"the live sequence holds {len(self._live)} tokens, not {depth_tokens}")

    def _snapshot(self, key: int) -> tuple[Ids, bool]:
        if key not in self._saved:
            raise Refused(f"there is no snapshot {key}")
        return self._saved[key]

    def _fitting(self, tokens: Tokens) -> Ids:
        # MLX checks neither of these.
        if len(self._live) + len(tokens) > self._window_tokens:
            raise Refused(
                f"{len(self._live) + len(tokens)} tokens overflow a window of {self._window_tokens}"
            )
        ids = tokens.ids()
        if len(ids) and not 0 <= ids.min() <= ids.max() < self._engine.vocabulary_tokens:
            raise Refused("a token is outside the model's vocabulary")
        return ids

    def time_decode(self, tokens: Tokens) -> list[float]:
        if not len(ids := self._fitting(tokens)):
            return []
        seconds = self._engine.decode(ids)
        self._now(np.concatenate([self._live, ids]), has_logits=True)
        return seconds

    def logits(self) -> NDArray[np.float32]:
        if not self._logits:
            raise Refused("the last step produced no logits")
        return self._logits()

    def generate(self, max_tokens: int, stop_ids: Collection[int]) -> list[int]:
        made: list[int] = []
        for _ in range(min(max_tokens, self._window_tokens - len(self._live))):
            made.append(int(self.logits().argmax()))
            self._do(Feed(Tokens.of(made[-1:]), len(self._live)))
            if made[-1] in stop_ids:
                break
        self._engine.wait()
        return made

    def generate_guessed(self, guess: list[int], stop_ids: Collection[int]) -> list[int]:
        tokens = [int(self.logits().argmax()), *guess]
        logits = self._engine.feed_scoring(ids := self._fitting(Tokens.of(tokens)))
        self._engine.wait()
        kept = 1
        while (
            kept < len(tokens)
            and tokens[kept - 1] not in stop_ids
            and logits[kept - 1].argmax() == tokens[kept]
        ):
            kept += 1
        self._now(np.concatenate([self._live, ids]))
        self._do(Rewind(len(self._live) - len(tokens) + kept))
        self._logits = lambda: logits[kept - 1]
        return tokens[:kept]

    def depth_tokens(self) -> int:
        return len(self._live)

    def restore_from_disk(self, path: Path) -> tuple[float, bool | None]:
        if not len(self._live):
            raise Refused("the live sequence is empty")
        self._engine.write(path)
        self._engine.clear()
        self._logits = None
        cached = page_cached([path])
        start = time.perf_counter()
        self._engine.read(path)
        self._engine.wait()
        return time.perf_counter() - start, cached

    def memory(self) -> Memory:
        return self._engine.memory()

    def reset_peak(self) -> None:
        self._engine.reset_peak()

    def placement(self) -> Placement:
        return self._engine.placement()

    def describe(self) -> dict[str, Any]:
        return self._engine.describe()
