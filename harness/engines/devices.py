"""The backends that each engine was built with, and the GPUs that it sees."""

import ctypes
import json
import sys
from typing import NamedTuple

_GGML_GPU, _GGML_INTEGRATED_GPU = 1, 2


class Gpu(NamedTuple):
    name: str
    memory_bytes: int  # on Metal, the recommended working set


class Placement(NamedTuple):
    """Where a loaded model runs."""

    layers: int
    gpu_layers: int
    graph_splits: int | None  # the stretches of one step that each run on one device, if the engine says


def llama_backends() -> list[str]:
    from llama_cpp._ggml import libggml

    libggml.ggml_backend_reg_get.restype = ctypes.c_void_p
    libggml.ggml_backend_reg_name.restype = ctypes.c_char_p
    indices = map(ctypes.c_size_t, range(libggml.ggml_backend_reg_count()))
    found = map(ctypes.c_void_p, map(libggml.ggml_backend_reg_get, indices))
    return [libggml.ggml_backend_reg_name(backend).decode() for backend in found]


def mlx_backends() -> list[str]:
    import mlx.core as mx

    return ["Metal"] * mx.metal.is_available() + ["CUDA"] * mx.cuda.is_available() + ["CPU"]


def llama_gpus() -> list[Gpu]:
    from llama_cpp._ggml import libggml

    libggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    libggml.ggml_backend_dev_description.restype = ctypes.c_char_p
    found: dict[int, list[Gpu]] = {_GGML_GPU: [], _GGML_INTEGRATED_GPU: []}
    for index in range(libggml.ggml_backend_dev_count()):
        device = ctypes.c_void_p(libggml.ggml_backend_dev_get(ctypes.c_size_t(index)))
        if (kind := libggml.ggml_backend_dev_type(device)) in found:
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            libggml.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
            found[kind].append(Gpu(libggml.ggml_backend_dev_description(device).decode(), total.value))
    # llama.cpp uses an integrated GPU only when there is no other.
    return found[_GGML_GPU] or found[_GGML_INTEGRATED_GPU]


def mlx_gpus() -> list[Gpu]:
    import mlx.core as mx

    info = mx.device_info()
    size_bytes = info.get("max_recommended_working_set_size") or info.get("total_memory")
    return [Gpu(str(info["device_name"]), int(size_bytes))] if size_bytes else []


def gpus(engine: str) -> list[Gpu]:
    return llama_gpus() if engine == "llama" else mlx_gpus()


def backends(engine: str) -> list[str]:
    return llama_backends() if engine == "llama" else mlx_backends()


def main() -> None:
    """Print the GPUs of the engine named in the arguments, as JSON."""
    print(json.dumps(gpus(sys.argv[1])))
