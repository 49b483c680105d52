"""Which engine suits this machine, and which are installed."""

import platform
import shlex
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

from harness.errors import UserError
from harness.models.shape import Engine

if TYPE_CHECKING:
    from packaging.requirements import Requirement

PACKAGE_NAMES = {"llama": "llama-cpp-python", "mlx": "mlx-lm"}
_MODULES = {"llama": ("llama_cpp",), "mlx": ("mlx", "mlx_lm")}


def is_apple_silicon() -> bool:
    """As this Python sees it: under Rosetta, the machine is an Intel Mac."""
    return platform.system() == "Darwin" and platform.machine() == "arm64"


def native_engine() -> Engine:
    return "mlx" if is_apple_silicon() else "llama"


def is_installed(engine: Engine) -> bool:
    return all(map(find_spec, _MODULES[engine]))


def requirements(extra: str) -> list["Requirement"]:
    """What one of our extras adds on this machine."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    optional = (Requirement(line) for line in requires("preamble-bench") or () if "extra ==" in line)
    return [each for each in optional if each.marker and each.marker.evaluate({"extra": extra})]


def install_command(extra: str, python: str = sys.executable) -> str:
    """By default for this interpreter, since under nox it is not the one on the user's path."""
    # Not by our own name, which pip in another environment would look for in its index.
    wanted = [str(each).partition(";")[0] for each in requirements(extra)]
    return shlex.join([python, "-m", "pip", "install", *wanted])


def require_engine(engine: Engine, model_name: str) -> None:
    if not is_installed(engine):
        raise UserError(
            f"{model_name} needs {PACKAGE_NAMES[engine]}, which is not installed. "
            f"Run: {install_command(engine)}"
        )
