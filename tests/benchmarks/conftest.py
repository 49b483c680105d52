import sys
from pathlib import Path

import pytest

from scripts.llama_tools import llama_tools

OPENBLAS = sorted(Path("/usr/lib").glob("*/libopenblas.so.0"))
_figures = {}


@pytest.fixture(scope="session", autouse=True)
def thread_waiting():
    """Benchmarks leave threads waiting as users have them."""


@pytest.fixture(scope="session")
def llama_programs():
    pytest.importorskip("llama_cpp")
    return llama_tools()


@pytest.fixture
def fast_mlx(monkeypatch):
    pytest.importorskip("mlx_lm")
    if sys.platform == "linux":
        if not OPENBLAS:
            pytest.skip("MLX on a CPU takes hours here without OpenBLAS (Debian's libopenblas0-pthread)")
        monkeypatch.setenv("LD_PRELOAD", str(OPENBLAS[0]))


@pytest.fixture(autouse=True)
def keep_figures(request, benchmark):
    _figures[request.node.name] = benchmark.extra_info


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for name, figures in _figures.items():
        shown = {k: round(v, 4) if isinstance(v, float) else v for k, v in figures.items() if k != "requests"}
        terminalreporter.line(f"{name}: {shown}")
