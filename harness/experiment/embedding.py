"""all-MiniLM-L6-v2 on ONNX Runtime, for the steps that compare meanings."""

import subprocess
import time
from functools import cached_property
from importlib.util import find_spec

import numpy as np
import psutil

from harness.context.helpers import Vector
from harness.engines.machine import performance_cores
from harness.errors import UserError
from harness.jsontext import encodable
from harness.launch import python_command
from harness.models.hub import hub_files
from harness.models.packages import install_command

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = "onnx/model_quantized.onnx"
_MAX_TOKENS = 256


def require_embedder() -> None:
    if not find_spec("onnxruntime"):
        raise UserError(
            'history = "retrieve" and tool_loading = "top_k" need onnxruntime, which is not installed. '
            f"Run: {install_command('retrieve')}"
        )


class MiniLM:
    """Loads on first use, and embeds each text once."""

    def __init__(self) -> None:
        self._embedded: dict[str, tuple[Vector, float]] = {}

    @cached_property
    def _model(self) -> "_Loaded":
        return _Loaded()

    def embed(self, text: str) -> tuple[Vector, float]:
        if text not in self._embedded:
            model, started = self._model, time.perf_counter()
            self._embedded[text] = model.vector(text), time.perf_counter() - started
        return self._embedded[text]

    def footprint(self) -> tuple[float, int]:
        return self._model.load_seconds, self._held_bytes

    @cached_property
    def _held_bytes(self) -> int:
        """Measured in a new process, since this one would reuse memory that planning has freed."""
        done = subprocess.run(python_command(__name__), capture_output=True, check=False)
        if done.returncode:
            raise UserError(
                f"Could not load {REPOSITORY} in a second process. Free some memory and try again."
            )
        return int(done.stdout.split()[-1])


class _Loaded:
    def __init__(self) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        files = hub_files(REPOSITORY)
        weights, vocabulary = files.path(_WEIGHTS), files.path("tokenizer.json")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = performance_cores()
        # Spinning threads would take processor time from whatever is measured next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        started = time.perf_counter()
        self._tokenizer = Tokenizer.from_file(str(vocabulary))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self.load_seconds = time.perf_counter() - started

    def vector(self, text: str) -> Vector:
        """One text at a time: in a batch, 8-bit scaling would make a vector depend on its neighbours."""
        ids = np.array([self._tokenizer.encode(encodable(text)).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: Vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


def main() -> None:
    """Prints how many bytes the runtime and the model add to a process."""
    process = psutil.Process()
    before_bytes = process.memory_info().rss
    model = _Loaded()
    model.vector("word " * _MAX_TOKENS)
    print(process.memory_info().rss - before_bytes)
