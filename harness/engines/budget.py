"""How much memory a model may use on this machine."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import psutil

from harness.engines import cgroup
from harness.engines.devices import Gpu
from harness.launch import python_command
from harness.models.model import Engine
from harness.models.packages import is_apple_silicon

_UNWIRED_BYTES = 2**30  # left for the system to page


@dataclass(frozen=True)
class Budget:
    bytes: int
    source: str  # reads well after the size, in brackets
    free_bytes: int | None = None  # where other programs may have taken part of it

    @property
    def usable_bytes(self) -> int:
        return self.bytes if self.free_bytes is None else min(self.bytes, self.free_bytes)


def memory_budget(engine: Engine) -> Budget:
    if is_apple_silicon():
        # Wiring more than the RAM holds is what panics a Mac, and a running server's model is wired too.
        memory = psutil.virtual_memory()
        free_bytes = max(0, memory.total - getattr(memory, "wired", 0) - _UNWIRED_BYTES)
        # Both engines report the same figure, so either will do.
        if gpus := _gpus("mlx") or _gpus("llama"):
            return Budget(gpus[0].memory_bytes, "Metal's working set", free_bytes)
        share = 2 / 3 if memory.total <= 32 * 2**30 else 3 / 4
        return Budget(int(memory.total * share), "Metal's working set, estimated from the RAM", free_bytes)
    if gpus := _gpus(engine):
        return Budget(sum(gpu.memory_bytes for gpu in gpus), "GPU memory")
    available_bytes, allowed_bytes = psutil.virtual_memory().available, cgroup.free_bytes()
    if allowed_bytes is not None and allowed_bytes < available_bytes:
        return Budget(allowed_bytes, "memory left under the cgroup's limit")
    return Budget(available_bytes, "available memory")


@cache
def _gpus(engine: Engine) -> list[Gpu]:
    """Asked in another process, since opening a GPU takes memory and prints. Empty without the engine."""
    command = python_command("harness.engines.devices", engine)
    with suppress(subprocess.SubprocessError):
        answer = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
        return [Gpu(*fields) for fields in json.loads(answer.splitlines()[-1])]
    return []
