from pathlib import Path

import pytest

from tests import tiny_models


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PREAMBLE_BENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def gguf_path(tmp_path):
    pytest.importorskip("llama_cpp")
    return Path(tiny_models.build("dense", "llama", tmp_path / "built"))


@pytest.fixture
def folder(tmp_path):
    """Unquantised Llama safetensors, as transformers saves them."""
    return Path(tiny_models.build("dense", "llama", tmp_path / "source")).with_suffix("")
