"""The conversion process: FOLDER QUANT DESTINATION. Its last line of output says why it failed."""

import sys
from pathlib import Path

from harness.models.quants import MLX_QUANTS


def main() -> None:
    folder, quant, destination = sys.argv[1:]
    if quant in MLX_QUANTS:
        from harness.models.to_mlx import convert
    else:
        from harness.models.to_gguf import convert
    try:
        convert(Path(folder), quant, Path(destination))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")
