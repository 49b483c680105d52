"""The formats we convert to, and how large a model will be in each."""

import math
import re
from collections.abc import Iterable

from harness.models.safetensors_header import Tensor

MLX_BITS = {"4bit": 4, "8bit": 8}
MLX_FLOAT_BYTES = {"bfloat16": 2, "float32": 4}
MLX_QUANTS = (*MLX_BITS, *MLX_FLOAT_BYTES)
MLX_GROUP = 64

GGUF_FLOATS = ("F32", "F16", "BF16")
# llama.cpp's recipes: the usual tensor type, the finer one that it gives to some value and down
# projections, and about what share of them get it.
_GGUF_RECIPES = {
    "Q2_K": ("Q2_K", "Q3_K", 1.0),
    "Q3_K_S": ("Q3_K", "Q3_K", 0.0),
    "Q3_K_M": ("Q3_K", "Q4_K", 1.0),
    "Q3_K_L": ("Q3_K", "Q5_K", 1.0),
    "Q4_K_S": ("Q4_K", "Q5_K", 0.125),
    "Q4_K_M": ("Q4_K", "Q6_K", 0.5),
    "Q5_K_S": ("Q5_K", "Q5_K", 0.0),
    "Q5_K_M": ("Q5_K", "Q6_K", 0.5),
} | {name: (name, name, 0.0) for name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q6_K", "Q8_0", *GGUF_FLOATS)}
GGUF_QUANTS = tuple(sorted(_GGUF_RECIPES))
# K types pack rows in blocks of 256; other rows get these instead.
_FOR_ODD_ROWS = {"Q2_K": "Q4_0", "Q3_K": "Q4_0", "Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0"}
# Neither engine loads these parts for text.
_UNUSED = re.compile(r"(^|\.)(vis(ual|ion_\w+)|audio_tower|embed_(vision|audio)|multi_modal_projector|mtp)\.")


def text_tensors(tensors: Iterable[Tensor], tied: bool) -> list[Tensor]:
    return [t for t in tensors if not _UNUSED.search(t.name) and not (tied and "lm_head." in t.name)]


def converted_bytes(tensors: list[Tensor], quant: str, activation_bytes: int) -> int:
    """An estimate of the weights' size after conversion."""
    if quant in MLX_QUANTS:
        return round(sum(math.prod(t.shape) * _mlx_bytes_each(t, quant, activation_bytes) for t in tensors))
    output = "lm_head" if any("lm_head" in tensor.name for tensor in tensors) else "embed_tokens"
    return round(sum(math.prod(t.shape) * _gguf_bytes_each(t, quant, output) for t in tensors))


def mlx_quantised_bytes(bits: int, activation_bytes: int) -> float:
    """Of one number, with its share of its group's scale and bias."""
    return bits / 8 + 2 * activation_bytes / MLX_GROUP


def _mlx_bytes_each(tensor: Tensor, quant: str, activation_bytes: int) -> float:
    if quant in MLX_BITS and len(tensor.shape) > 1 and tensor.shape[-1] % MLX_GROUP == 0:
        return mlx_quantised_bytes(MLX_BITS[quant], activation_bytes)
    return activation_bytes


def _gguf_bytes_each(tensor: Tensor, quant: str, output: str) -> float:
    from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

    def each(kind: str) -> float:
        if tensor.shape[-1] % 256:
            kind = _FOR_ODD_ROWS.get(kind, kind)
        block_elements, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[kind]]
        return block_bytes / block_elements

    usual, finer, share = _GGUF_RECIPES[quant]
    if len(tensor.shape) < 2:
        return 4
    if output in tensor.name:
        return max(each(usual), each("Q6_K"))
    if "v_proj" in tensor.name or "down_proj" in tensor.name or ("o_proj" in tensor.name and share == 1):
        return share * each(finer) + (1 - share) * each(usual)
    return each(usual)
