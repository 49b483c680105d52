from functools import cache

import pytest

from harness.models import fetch_weights, open_model
from tests import tiny_models


@pytest.fixture(scope="module", autouse=True)
def sleeping_threads():
    """OpenMP's threads spin while they wait, which makes tiny models crawl on a busy machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_WAIT_POLICY", "passive")
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """(kind, engine) to a tiny random model and its weights."""

    @cache
    def make(kind, engine):
        pytest.importorskip({"llama": "llama_cpp", "mlx": "mlx_lm"}[engine])
        model = open_model(str(tiny_models.build(kind, engine, tmp_path_factory.mktemp(f"{kind}-{engine}"))))
        return model, fetch_weights(model)

    return make
