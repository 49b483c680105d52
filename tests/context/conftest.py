import pytest

from tests.conversations import renderer_for


@pytest.fixture(scope="module")
def renderer(smol):
    return renderer_for(smol)
