"""mlx-lm, driven through `generate_step` as its own benchmark and commands are."""

import copy
import time
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten
from mlx_lm.generate import generate_step, generation_stream, maybe_quantize_kv_cache, wired_limit
from mlx_lm.models import cache as caches
from mlx_lm.utils import load_model
from numpy.typing import NDArray

from harness.costs.memory import Memory, Settings, step_tokens
from harness.engines.devices import Placement
from harness.engines.engine import Refused
from harness.models.quants import MLX_GROUP
from harness.prompts.tokens import Ids


def limit_memory(budget_bytes: int | None) -> None:
    """Have MLX give back its pool of freed buffers before the watchdog would count it as too much."""
    mx.device_info()
    if budget_bytes:
        mx.set_memory_limit(budget_bytes)


class MlxEngine:
    mapped_bytes = 0
    _sizes: tuple[int, int, int]  # KV, state and retained bytes, when their sum was largest

    def __init__(self, path: Path, settings: Settings) -> None:
        self._model, config = load_model(path, trust_remote_code=False)
        self.vocabulary_tokens = int(config.get("vocab_size") or config["text_config"]["vocab_size"])
        self._weights_bytes = sum(
            array.nbytes for array in dict(tree_flatten(self._model.parameters())).values()
        )
        self._step_tokens = step_tokens("mlx", settings)
        self._kv_bits = None if settings.kv_bits == 16 else settings.kv_bits
        self._snapshots: dict[int, tuple[list[Any], int]] = {}
        self._resources = ExitStack()
        self._resources.enter_context(wired_limit(self._model))
        self.clear()
        self.reset_peak()

    def feed(self, ids: Ids, logits: bool) -> None:
        prompt = mx.array(ids)
        if logits:
            for _ in self._generate(prompt, max_tokens=0):
                pass
        else:
            # The loop of generate_step, which has no way to leave out its final-token pass.
            with mx.stream(generation_stream):
                for start in range(0, len(prompt), self._step_tokens):
                    self._model(prompt[None, start : start + self._step_tokens], cache=self._cache)
                    mx.eval([layer.state for layer in self._cache])
                    mx.clear_cache()
        self._note_sizes()

    def feed_scoring(self, ids: Ids) -> NDArray[np.float32]:
        with mx.stream(generation_stream):
            return np.array(self._model(mx.array(ids)[None], cache=self._cache)[0].astype(mx.float32))

    def _generate(self, prompt: mx.array, **options: Any) -> Iterator[Any]:
        steps: Iterator[Any] = generate_step(
            prompt,
            self._model,
            prompt_cache=self._cache,
            prefill_step_size=self._step_tokens,
            logits_processors=[self._keep_logits],
            **options,
        )
        return steps

    def _keep_logits(self, _: mx.array, logits: mx.array) -> mx.array:
        self._logits = logits
        return logits

    def wait(self) -> None:
        mx.synchronize(generation_stream)
        mx.synchronize()

    def decode(self, ids: Ids) -> list[float]:
        following = iter([*ids[1:].tolist(), 0])

        def force(logprobs: mx.array) -> mx.array:
            # Depends on the real choice, so that each step waits for the one before as it does in generation.
            return mx.argmax(logprobs, axis=-1) * 0 + next(following)

        readings = [time.perf_counter()]
        steps = self._generate(mx.array(ids[:1]), max_tokens=len(ids) - 1, sampler=force)
        readings += [time.perf_counter() for _ in steps]
        self.wait()
        readings.append(time.perf_counter())
        self._note_sizes()
        seconds = [after - before for before, after in pairwise(readings)]
        # Running a step ahead moves part of the last token's time into the first's.
        seconds[0] = seconds[-1] = (seconds[0] + seconds[-1]) / 2
        return seconds

    def logits(self) -> NDArray[np.float32]:
        return np.array(self._logits[0].astype(mx.float32))

    def clear(self) -> None:
        self._cache = caches.make_prompt_cache(self._model)
        # From the first token, so that a prompt's cost does not depend on how it was cut into feeds.
        maybe_quantize_kv_cache(self._cache, 0, MLX_GROUP, self._kv_bits)

    def rewind(self, from_tokens: int, to_tokens: int) -> None:
        surplus_tokens = from_tokens - to_tokens
        if not caches.can_trim_prompt_cache(self._cache):
            raise Refused("a recurrent state or a full sliding window cannot be rewound")
        if any(layer.trim(surplus_tokens) != surplus_tokens for layer in self._cache):
            raise Refused(f"the chunk that holds token {to_tokens} is no longer held")

    def save(self, key: int, partial: bool) -> None:
        if partial:
            raise Refused("mlx-lm has no partial snapshots")
        self._snapshots[key] = copy.deepcopy(self._cache), sum(self._live_bytes())

    def restore(self, key: int, tokens: int, partial: bool) -> None:
        self._cache = copy.deepcopy(self._snapshots[key][0])

    def drop(self, key: int) -> None:
        del self._snapshots[key]

    def write(self, path: Path) -> None:
        try:
            caches.save_prompt_cache(str(path), self._cache)
        except RuntimeError as error:
            raise OSError("mlx-lm could not write the file") from error

    def read(self, path: Path) -> None:
        self._cache = caches.load_prompt_cache(str(path))
        mx.eval([layer.state for layer in self._cache])

    def _live_bytes(self) -> tuple[int, int]:
        """Of the KV cache and of the recurrent state."""
        parts = [part for layer in self._cache for part in getattr(layer, "caches", [layer])]
        sizes = [(isinstance(part, caches.ArraysCache), part.nbytes) for part in parts if not part.empty()]
        state_bytes = sum(size for recurrent, size in sizes if recurrent)
        return sum(size for _, size in sizes) - state_bytes, state_bytes

    def _note_sizes(self) -> None:
        # A snapshot shares the live buffers until they are written to, so this is called only after that.
        retained_bytes = sum(size for _, size in self._snapshots.values())
        self._sizes = max(self._sizes, (*self._live_bytes(), retained_bytes), key=sum)

    def memory(self) -> Memory:
        """MLX counts the peak. Scratch is what is left of it after the parts that we can weigh."""
        rest_bytes = max(mx.get_peak_memory(), mx.get_active_memory()) - self._weights_bytes
        parts = []
        for size in self._sizes:
            parts.append(min(size, rest_bytes))
            rest_bytes -= parts[-1]
        kv_bytes, state_bytes, retained_bytes = parts
        return Memory(self._weights_bytes, kv_bytes, state_bytes, retained_bytes, rest_bytes)

    def reset_peak(self) -> None:
        mx.reset_peak_memory()
        self._sizes = (0, 0, 0)

    def placement(self) -> Placement:
        layers = len(self._model.layers)
        return Placement(layers, layers if mx.default_device() == mx.gpu else 0, None)

    def describe(self) -> dict[str, Any]:
        gpu_layers = self.placement().gpu_layers
        return {
            "engine": "mlx-lm",
            "version": version("mlx-lm"),
            "mlx_version": version("mlx"),
            "device": mx.device_info()["device_name"] if gpu_layers else "CPU",
            "threads": None,
            "offloaded_layers": gpu_layers,
            # MLX decides for each call, by head size and KV type.
            "flash_attention": None,
            "prefill_step_tokens": self._step_tokens,
        }

    def close(self) -> None:
        self.wait()
        self._resources.close()
        vars(self).clear()
        mx.clear_cache()
