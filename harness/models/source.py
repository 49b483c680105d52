"""Where a model's weights are, what they will become, and what their headers say."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from harness.errors import UserError
from harness.models.files import Files, damaged
from harness.models.gguf_header import GgufHeader, read_gguf_header
from harness.models.quants import MLX_FLOAT_BYTES, converted_bytes, text_tensors
from harness.models.safetensors_header import SafetensorsHeader, read_safetensors_header
from harness.models.shape import Engine, Shape
from harness.models.shape_config import shape_from_config, text_config
from harness.models.shape_gguf import shape_from_gguf

SPLIT = re.compile(r"-(\d{5})-of-(\d{5})(?=\.(?:gguf|safetensors)$)", re.IGNORECASE)


def all_parts(files: Files, name: str) -> tuple[str, ...]:
    """Every part of the split GGUF that `name` belongs to, in order."""
    if not (match := SPLIT.search(name)):
        return (name,)
    parts = tuple(SPLIT.sub(f"-{n + 1:05d}-of-{match[2]}", name) for n in range(max(1, int(match[2]))))
    require(files, parts)
    return parts


def require(files: Files, names: tuple[str, ...]) -> None:
    for name in names:
        if name not in files.sizes:
            raise UserError(f"{name} is missing from {files.place}. Download every part of the model.")


def _positive(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None


@dataclass(frozen=True, eq=False)
class GgufSource:
    name: str
    files: Files
    weight_names: tuple[str, ...]
    engine: Engine = "llama"

    @cached_property
    def header(self) -> GgufHeader:
        header = read_gguf_header(self.files, self.weight_names[0])
        if header.metadata.get("general.architecture") == "clip":
            raise UserError(f"{self.name} is a vision projector (mmproj). Name the language model beside it.")
        return header

    @cached_property
    def shape(self) -> Shape:
        return shape_from_gguf(self.header.metadata)

    @property
    def window_tokens(self) -> int | None:
        return _positive(self.header.metadata.get(f"{self.shape.architecture}.context_length"))

    @cached_property
    def weights_bytes(self) -> int | None:
        # The later parts of a split file hold almost nothing but tensors.
        rest_bytes = sum(self.files.sizes[name] for name in self.weight_names[1:])
        return self.header.tensor_bytes + rest_bytes or None


@dataclass(frozen=True, eq=False)
class SafetensorsSource:
    """A config.json and the weights beside it. Planning works without either."""

    name: str
    files: Files
    weight_names: tuple[str, ...]
    engine: Engine
    config: dict[str, Any]
    quant: str | None  # what to convert to; None runs the files as they are

    @cached_property
    def headers(self) -> tuple[SafetensorsHeader, ...]:
        return tuple(read_safetensors_header(self.files, name) for name in self.weight_names)

    @cached_property
    def shape(self) -> Shape:
        shape = shape_from_config(self.config, self.engine)
        if self.quant in MLX_FLOAT_BYTES:
            return replace(shape, activation_bytes=MLX_FLOAT_BYTES[self.quant])
        if self.engine == "mlx" and self.weight_names:
            # MLX computes in the weights' precision, which config.json often misstates.
            tensors = read_safetensors_header(self.files, self.weight_names[0]).tensors
            if not (floats := [tensor for tensor in tensors if tensor.dtype in ("F32", "F16", "BF16")]):
                raise damaged(self.files, self.weight_names[0], "holds no weights")
            largest = max(floats, key=lambda tensor: tensor.size_bytes)
            return replace(shape, activation_bytes=4 if largest.dtype == "F32" else 2)
        return shape

    @property
    def window_tokens(self) -> int | None:
        config = text_config(self.config)
        return _positive(config.get("max_position_embeddings") or config.get("n_positions"))

    @cached_property
    def weights_bytes(self) -> int | None:
        tied = bool(text_config(self.config).get("tie_word_embeddings"))
        tensors = text_tensors((tensor for header in self.headers for tensor in header.tensors), tied)
        if self.quant:
            return converted_bytes(tensors, self.quant, self.shape.activation_bytes) or None
        return sum(tensor.size_bytes for tensor in tensors) or None


Source = GgufSource | SafetensorsSource
