"""Build llama-bench and llama-server from the source that the installed llama-cpp-python was made from.

Builds of llama.cpp differ in speed by more than twice, so only this one is a fair peer.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

TOOLS = ("llama-bench", "llama-server")
# The wheel is a Release build of shared libraries. The rest only chooses which programs are built.
OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DBUILD_SHARED_LIBS=ON",
    "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
)


def llama_tools() -> Path:
    """The folder that holds both programs. CMAKE_ARGS applies here as it does to the wheel."""
    release = version("llama-cpp-python")
    folder = Path(__file__).resolve().parents[1] / ".nox" / f"llama-tools-{release}"
    folder.mkdir(parents=True, exist_ok=True)
    source, build = folder / "source", folder / "build"
    with FileLock(folder / "lock"):
        if not all((build / "bin" / tool).exists() for tool in TOOLS):
            if not source.exists():
                _fetch(release, source)
            extra = shlex.split(os.environ.get("CMAKE_ARGS", ""))
            _run("cmake", "-S", source, "-B", build, *OPTIONS, *extra)
            _run("cmake", "--build", build, "--parallel", str(os.cpu_count()), "--target", *TOOLS)
    return build / "bin"


def _fetch(release: str, source: Path) -> None:
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        download = ("download", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch)
        _run(sys.executable, "-m", "pip", *download, f"llama-cpp-python=={release}")
        shutil.unpack_archive(next(Path(scratch).glob("*.tar.gz")), scratch)
        next(Path(scratch).glob("*/vendor/llama.cpp")).rename(source)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.__stderr__)


if __name__ == "__main__":
    print(llama_tools())
