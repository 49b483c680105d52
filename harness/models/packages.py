"""Which engine packages are installed."""

import sys
from importlib.util import find_spec

from harness.errors import UserError
from harness.models.shape import Engine

PACKAGE_NAMES = {"llama": "llama-cpp-python", "mlx": "mlx-lm"}
_MODULES = {"llama": ("llama_cpp",), "mlx": ("mlx", "mlx_lm")}


def require_engine(engine: Engine, model_name: str) -> None:
    if not all(map(find_spec, _MODULES[engine])):
        # This interpreter, since under nox it is not the one on the user's path.
        raise UserError(
            f"{model_name} needs {PACKAGE_NAMES[engine]}, which is not installed. "
            f"In the project's folder, run: {sys.executable} -m pip install -e '.[{engine}]'"
        )
