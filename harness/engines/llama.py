"""llama.cpp through its C API, set up as llama-server and llama-bench set it up."""

import ctypes
import os
import re
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import llama_cpp as ll
import numpy as np
from llama_cpp._ggml import libggml
from numpy.typing import NDArray

from harness.costs.cache_llama import batch_sizes
from harness.costs.memory import Memory, Settings
from harness.engines.devices import Placement, llama_gpus
from harness.engines.engine import Refused
from harness.engines.machine import performance_cores
from harness.prompts.tokens import Ids

KV_TYPES = {16: ll.GGML_TYPE_F16, 8: ll.GGML_TYPE_Q8_0, 4: ll.GGML_TYPE_Q4_0}
_BUFFER = re.compile(r"(\S+) +(model|KV|RS|state|compute|output|rotation) buffer size = +([\d.]+) MiB")
_ERROR_LEVEL = 4
_log: deque[tuple[int, str]] = deque(maxlen=100_000)


@ll.llama_log_callback  # type: ignore[untyped-decorator]
def _collect(level: int, text: bytes, _: object) -> None:
    _log.append((level, text.decode(errors="replace").strip()))


def _failure(fallback: str) -> RuntimeError:
    """The first errors logged give the cause; the later ones only pass it on."""
    errors = [text for level, text in _log if level == _ERROR_LEVEL]
    return RuntimeError("; ".join(errors[:2]) or fallback)


class LlamaEngine:
    def __init__(self, path: Path, settings: Settings) -> None:
        ll.llama_log_set(_collect, ctypes.c_void_p())
        ll.llama_backend_init()
        _log.clear()
        self._resources = ExitStack()
        # The defaults offload every layer and map the file.
        model = ll.llama_model_load_from_file(os.fsencode(path), ll.llama_model_default_params())
        if not model:
            raise _failure("the file is not a model")
        self._resources.callback(ll.llama_model_free, model)
        self._threads = performance_cores()
        self._batch_tokens, self._step_tokens = batch_sizes(settings)
        pool = self._thread_pool()
        context = ll.llama_init_from_model(model, self._context_params(settings))
        if not context:
            raise _failure("no context could be made")
        self._resources.callback(ll.llama_free, context)
        self._context = context
        ll.llama_cpp._lib.llama_attach_threadpool(ctypes.c_void_p(context), pool, None)
        self._memory: Any = ll.llama_get_memory(context)
        self._sliding_tokens = ll.llama_model_n_swa(model)
        self._weights_bytes = ll.llama_model_size(model)
        self._load_log = "\n".join(text for _, text in _log)
        _log.clear()
        self._snapshots: dict[int, NDArray[np.uint8]] = {}
        self._retained_bytes = 0
        self.vocabulary_tokens = ll.llama_vocab_n_tokens(ll.llama_model_get_vocab(model))
        self.mapped_bytes = max(0, self._weights_bytes - self._buffer_bytes("model"))

    def _context_params(self, settings: Settings) -> ll.llama_context_params:
        params: ll.llama_context_params = ll.llama_context_default_params()
        params.n_ctx = settings.window_tokens
        params.n_batch, params.n_ubatch = self._batch_tokens, self._step_tokens
        params.n_threads = params.n_threads_batch = self._threads
        params.type_k = params.type_v = KV_TYPES[settings.kv_bits]
        params.swa_full = False
        # Like the server, reserve room for one token's logits and not a whole batch's.
        params.n_outputs_max = 1 + settings.draft_tokens
        return params

    def _thread_pool(self) -> ctypes.c_void_p:
        # Without a pool of its own, a build without OpenMP (as on macOS) starts threads for every batch.
        params = ctypes.create_string_buffer(4096)
        libggml.ggml_threadpool_params_init(params, self._threads)
        libggml.ggml_threadpool_new.restype = ctypes.c_void_p
        pool = ctypes.c_void_p(libggml.ggml_threadpool_new(params))
        self._resources.callback(libggml.ggml_threadpool_free, pool)
        return pool

    def feed(self, ids: Ids, logits: bool) -> None:
        outputs = np.zeros(len(ids), dtype=np.int8)
        outputs[-1] = logits
        self._feed(ids, outputs)

    def feed_scoring(self, ids: Ids) -> NDArray[np.float32]:
        self._feed(ids, np.ones(len(ids), dtype=np.int8))
        return np.stack([self._logits_at(index) for index in range(len(ids))])

    def _feed(self, ids: Ids, outputs: NDArray[np.int8]) -> None:
        for start in range(0, len(ids), self._batch_tokens):
            part = ids[start : start + self._batch_tokens]
            batch = ll.llama_batch_get_one(_pointer(part, ll.llama_token), len(part))
            batch.logits = _pointer(outputs[start:], ctypes.c_int8)
            if code := ll.llama_decode(self._context, batch):
                raise _failure(f"llama_decode returned {code}")

    def wait(self) -> None:
        ll.llama_synchronize(self._context)
        # Metal only logs a batch that failed, such as for lack of memory, and its time would be too short.
        if any(level == _ERROR_LEVEL for level, _ in _log):
            raise _failure("the device failed")
        _log.clear()

    def decode(self, ids: Ids) -> list[float]:
        seconds = []
        for at in range(len(ids)):
            start = time.perf_counter()
            self.feed(ids[at : at + 1], logits=True)
            self.wait()
            seconds.append(time.perf_counter() - start)
        return seconds

    def logits(self) -> NDArray[np.float32]:
        return self._logits_at(-1)

    def _logits_at(self, index: int) -> NDArray[np.float32]:
        row = ll.llama_get_logits_ith(self._context, index)
        return np.array(np.ctypeslib.as_array(row, (self.vocabulary_tokens,)), dtype=np.float32)

    def clear(self) -> None:
        ll.llama_memory_clear(self._memory, False)

    def rewind(self, from_tokens: int, to_tokens: int) -> None:
        # Removal succeeds even when the window before that point has been overwritten.
        needed = max(0, to_tokens - self._sliding_tokens + 1)
        if self._sliding_tokens and ll.llama_memory_seq_pos_min(self._memory, 0) > needed:
            raise Refused(f"the sliding window before token {to_tokens} is no longer held")
        self._cut(to_tokens)

    def _cut(self, to_tokens: int) -> None:
        if not ll.llama_memory_seq_rm(self._memory, 0, to_tokens, -1):
            _log.clear()
            raise Refused("a recurrent state cannot be rewound")

    def save(self, key: int, partial: bool) -> None:
        data = np.empty(ll.llama_state_seq_get_size_ext(self._context, 0, _flags(partial)), dtype=np.uint8)
        self._transfer(ll.llama_state_seq_get_data_ext, data, partial)
        self._snapshots[key] = data
        self._retained_bytes = max(self._retained_bytes, self._held_bytes())

    def restore(self, key: int, tokens: int, partial: bool) -> None:
        if not partial:
            self.clear()
        self._transfer(ll.llama_state_seq_set_data_ext, self._snapshots[key], partial)
        self._cut(tokens)

    def _transfer(self, call: Any, data: NDArray[np.uint8], partial: bool) -> None:
        if call(self._context, _pointer(data, ctypes.c_uint8), len(data), 0, _flags(partial)) != len(data):
            raise _failure("a snapshot could not be copied")

    def drop(self, key: int) -> None:
        del self._snapshots[key]

    def write(self, path: Path) -> None:
        if not ll.llama_state_seq_save_file(self._context, os.fsencode(path), 0, (ll.llama_token * 1)(), 0):
            raise OSError("llama.cpp could not write the file")

    def read(self, path: Path) -> None:
        tokens, count = (ll.llama_token * 1)(), ctypes.pointer(ctypes.c_size_t())
        if not ll.llama_state_seq_load_file(self._context, os.fsencode(path), 0, tokens, 1, count):
            raise OSError("llama.cpp could not read the file back")

    def memory(self) -> Memory:
        # Everything but the snapshots is allocated when the model is loaded.
        return Memory(
            weights_bytes=self._weights_bytes,
            kv_bytes=self._buffer_bytes("KV"),
            state_bytes=self._buffer_bytes("RS", "state"),
            retained_bytes=self._retained_bytes,
            scratch_bytes=self._buffer_bytes("compute", "output", "rotation"),
        )

    def _buffer_bytes(self, *kinds: str) -> int:
        """Buffers that llama.cpp allocated, as it logged them. A mapped file is not one."""
        buffers = _BUFFER.findall(self._load_log)
        sizes = (float(size) for device, kind, size in buffers if kind in kinds and "Mapped" not in device)
        return round(sum(sizes) * 2**20)

    def reset_peak(self) -> None:
        self._retained_bytes = self._held_bytes()

    def _held_bytes(self) -> int:
        return sum(map(len, self._snapshots.values()))

    def placement(self) -> Placement:
        return read_placement(self._load_log)

    def describe(self) -> dict[str, Any]:
        return {
            "engine": "llama-cpp-python",
            "version": ll.__version__,
            "device": ", ".join(gpu.name for gpu in llama_gpus()) or "CPU",
            "threads": self._threads,
            "offloaded_layers": self.placement().gpu_layers,
            "flash_attention": bool(
                re.search(r"Flash Attention enabled|flash_attn += enabled", self._load_log)
            ),
            "prefill_step_tokens": self._step_tokens,
        }

    def close(self) -> None:
        self._resources.close()


def read_placement(load_log: str) -> Placement:
    """The output counts as a layer. llama.cpp's own "offloaded" line only repeats what was asked for."""
    devices = dict(re.findall(r"load_tensors: layer +(\d+) assigned to device (\w+)", load_log))
    splits = re.search(r"graph.*splits = (\d+)", load_log)
    on_gpu = sum(device != "CPU" for device in devices.values())
    return Placement(len(devices), on_gpu, int(splits[1]) if splits else None)


def _pointer(array: NDArray[Any], element: Any) -> Any:
    return array.ctypes.data_as(ctypes.POINTER(element))


def _flags(partial: bool) -> int:
    return ll.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if partial else ll.LLAMA_STATE_SEQ_FLAGS_NONE
