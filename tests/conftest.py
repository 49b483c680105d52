import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from harness.models import fetch_weights, open_model
from tests import tiny_models

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def samples():
    if not SAMPLES.is_dir():
        pytest.skip("the public samples are not at ../shared/samples")
    return SAMPLES


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the hashes and conversions of test models out of the user's cache."""
    os.environ["PREAMBLE_BENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def thread_waiting():
    """OpenMP's threads spin while they wait, which makes tiny models crawl on a busy machine."""
    os.environ["OMP_WAIT_POLICY"] = "passive"


@pytest.fixture(scope="session")
def tiny_name(tmp_path_factory):
    """(kind, engine) to the name of a tiny random model."""

    @cache
    def make(kind, engine):
        pytest.importorskip({"llama": "llama_cpp", "mlx": "mlx_lm"}[engine])
        return tiny_models.build(kind, engine, tmp_path_factory.mktemp(f"{kind}-{engine}"))

    return make


@pytest.fixture(scope="session")
def tiny(tiny_name):
    """(kind, engine) to a tiny random model and its weights."""

    @cache
    def make(kind, engine):
        model = open_model(tiny_name(kind, engine))
        return model, fetch_weights(model)

    return make


@pytest.fixture(scope="session")
def smol():
    """A real tokenizer and template. No weights are downloaded."""
    return open_model(f"{SMOL}:Q4_0")
