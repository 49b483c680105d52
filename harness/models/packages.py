"""Which engine packages are installed."""

import sys
from importlib.util import find_spec

from harness.errors import UserError
from harness.models.shape import Engine

_PACKAGES = {"llama": ("llama-cpp-python", ("llama_cpp",)), "mlx": ("mlx-lm", ("mlx", "mlx_lm"))}


def require_engine(engine: Engine, model_name: str) -> None:
    package, modules = _PACKAGES[engine]
    if not all(map(find_spec, modules)):
        raise UserError(
            f"{model_name} needs {package}, which is not installed. "
            f"In the project's folder, run: {sys.executable} -m pip install '.[{engine}]'"
        )
