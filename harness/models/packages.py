"""Which engine suits this machine, and which are installed."""

import platform
import sys
from importlib.util import find_spec

from harness.errors import UserError
from harness.models.shape import Engine

PACKAGE_NAMES = {"llama": "llama-cpp-python", "mlx": "mlx-lm"}
_MODULES = {"llama": ("llama_cpp",), "mlx": ("mlx", "mlx_lm")}


def is_apple_silicon() -> bool:
    """As this Python sees it: under Rosetta, the machine is an Intel Mac."""
    return platform.system() == "Darwin" and platform.machine() == "arm64"


def native_engine() -> Engine:
    return "mlx" if is_apple_silicon() else "llama"


def is_installed(engine: Engine) -> bool:
    return all(map(find_spec, _MODULES[engine]))


def install_command(extra: str, python: str = sys.executable) -> str:
    """By default for this interpreter, since under nox it is not the one on the user's path."""
    # pip reads the extras of the copy that is installed, so this works from any folder.
    return f"{python} -m pip install 'preamble-bench[{extra}]'"


def require_engine(engine: Engine, model_name: str) -> None:
    if not is_installed(engine):
        raise UserError(
            f"{model_name} needs {PACKAGE_NAMES[engine]}, which is not installed. "
            f"Run: {install_command(engine)}"
        )
