"""The metadata at the start of a GGUF file.

gguf.GGUFReader needs the whole file on disk, and takes many seconds over a large vocabulary.
"""

import math
import struct
from dataclasses import dataclass
from typing import Any

from harness.models.files import Files, damaged

MAX_HEADER_BYTES = 128 * 2**20  # a vocabulary of 262,144 tokens takes about 15 MB
_BLOCK_BYTES = 2 * 2**20
_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LONGEST_KEPT_ARRAY = 4096  # per-layer values are kept; the vocabulary is left to llama.cpp
_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class GgufHeader:
    metadata: dict[str, Any]  # arrays of strings, and long arrays, are given as their length
    tensor_bytes: int
    without_tensors: bytes  # a valid GGUF file with only the metadata


class _Reader:
    def __init__(self, files: Files, name: str) -> None:
        self.files, self.name = files, name
        self.data = bytearray()
        self.at = 0

    def skip(self, size_bytes: int) -> int:
        start, self.at = self.at, self.at + size_bytes
        if self.at > MAX_HEADER_BYTES:
            raise ValueError
        while len(self.data) < self.at:
            if not (block := self.files.read(self.name, len(self.data), _BLOCK_BYTES)):
                raise damaged(self.files, self.name, "is cut short")
            self.data += block
        return start

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        start = self.skip(struct.calcsize("<" + code) * count)
        return struct.unpack_from(f"<{count}{code}", self.data, start)

    def string(self) -> str:
        start = self.skip(self.numbers("Q")[0])
        return self.data[start : self.at].decode(errors="replace")

    def value(self) -> Any:
        (kind,) = self.numbers("I")
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self.numbers(_NUMBERS[kind])[0]
        (kind,), (count,) = self.numbers("I"), self.numbers("Q")
        if kind == _STRING:
            for _ in range(count):
                self.skip(_LENGTH.unpack_from(self.data, self.skip(8))[0])
        elif count <= _LONGEST_KEPT_ARRAY:
            return list(self.numbers(_NUMBERS[kind], count))
        else:
            self.skip(struct.calcsize("<" + _NUMBERS[kind]) * count)
        return count


def read_gguf_header(files: Files, name: str) -> GgufHeader:
    reader = _Reader(files, name)
    reader.skip(8)
    if reader.data[:4] != b"GGUF":
        raise damaged(files, name, "is not a GGUF file")
    try:
        return _parse(reader)
    except (KeyError, ValueError, TypeError, ZeroDivisionError) as error:
        raise damaged(files, name, "has a corrupt header, or is in a GGUF format we do not know") from error


def _parse(reader: _Reader) -> GgufHeader:
    from gguf import GGML_QUANT_SIZES

    tensor_count, entry_count = reader.numbers("Q", 2)
    if max(tensor_count, entry_count) > 2**16:
        raise ValueError
    metadata, entries = {}, []
    for _ in range(entry_count):
        start = reader.at
        key = reader.string()
        metadata[key] = reader.value()
        if not key.startswith("split."):
            entries.append(reader.data[start : reader.at])
    tensor_bytes = end = 0
    for _ in range(tensor_count):
        reader.string()
        if (rank := reader.numbers("I")[0]) > 4:
            raise ValueError
        elements = math.prod(reader.numbers("Q", rank))
        block_elements, block_bytes = GGML_QUANT_SIZES[reader.numbers("I")[0]]
        size_bytes = elements // block_elements * block_bytes
        tensor_bytes += size_bytes
        end = max(end, reader.numbers("Q")[0] + size_bytes)
    padding = -reader.at % metadata.get("general.alignment", 32)
    if tensor_count and reader.at + padding + end > reader.files.sizes[reader.name]:
        raise damaged(reader.files, reader.name, "is cut short")
    start_bytes = reader.data[:8] + struct.pack("<2Q", 0, len(entries))
    return GgufHeader(metadata, tensor_bytes, b"".join([start_bytes, *entries]))
