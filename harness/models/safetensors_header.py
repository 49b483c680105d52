"""The table of tensors at the start of a safetensors file, which may still be on the hub."""

import json
from dataclasses import dataclass

from harness.models.files import Files, damaged

MAX_HEADER_BYTES = 100_000_000  # the format's own limit


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    start: int  # in the file
    size_bytes: int


@dataclass(frozen=True)
class SafetensorsHeader:
    tensors: tuple[Tensor, ...]
    saved_by_mlx: bool


def read_safetensors_header(files: Files, name: str) -> SafetensorsHeader:
    header_bytes = int.from_bytes(files.read(name, 0, 8), "little")
    if header_bytes > MAX_HEADER_BYTES:
        raise damaged(files, name, "is not a safetensors file")
    tensors = []
    try:
        table = json.loads(files.read(name, 8, header_bytes))
        saved_by_mlx = (table.pop("__metadata__", None) or {}).get("format") == "mlx"
        for key, entry in table.items():
            start, stop = entry["data_offsets"]
            shape = tuple(map(int, entry["shape"]))
            tensors.append(Tensor(key, entry["dtype"], shape, 8 + header_bytes + start, stop - start))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(files, name, "has a corrupt header") from error
    if any(tensor.start + tensor.size_bytes > files.sizes[name] for tensor in tensors):
        raise damaged(files, name, "is cut short")
    return SafetensorsHeader(tuple(tensors), saved_by_mlx)
