"""Safetensors to an MLX folder of another precision."""

import shutil
from pathlib import Path

import mlx.core as mx
from mlx.utils import tree_map_with_path
from mlx_lm.utils import load_model, quantize_model, save_config, save_model

from harness.models.files import LocalFiles
from harness.models.quants import MLX_BITS, MLX_GROUP
from harness.models.weights import companion_names


def convert(folder: Path, quant: str, destination: Path) -> None:
    # mlx_lm.convert would also load the tokenizer through transformers and copy the repository's code.
    model, config = load_model(folder, lazy=True)
    if quant in MLX_BITS:
        model, config = quantize_model(model, config, MLX_GROUP, MLX_BITS[quant])
    else:
        may_cast = getattr(model, "cast_predicate", lambda _: True)

        def cast(name: str, value: mx.array) -> mx.array:
            floating = mx.issubdtype(value.dtype, mx.floating)
            return value.astype(getattr(mx, quant)) if floating and may_cast(name) else value

        model.update(tree_map_with_path(cast, model.parameters()))
        config |= {key: quant for key in ("dtype", "torch_dtype") if key in config}
    for name in companion_names(LocalFiles.of(folder)):
        if "/" not in name:
            shutil.copyfile(folder / name, destination / name)
    save_model(destination, model, donate_model=True)
    save_config(config, destination / "config.json")
