"""The GPUs that each engine sees."""

import ctypes
import json
import sys
from typing import NamedTuple

_GGML_GPU, _GGML_INTEGRATED_GPU = 1, 2


class Gpu(NamedTuple):
    name: str
    memory_bytes: int  # on Metal, the recommended working set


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


def main() -> None:
    """Print the GPUs of the engine named in the arguments, as JSON."""
    print(json.dumps({"llama": llama_gpus, "mlx": mlx_gpus}[sys.argv[1]]()))
