import pytest

from tests.recording.servers import Handler, Recorder, serving


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving() as server, Recorder(server.url, tmp_path_factory.mktemp("out") / "r.jsonl") as recorder:
        yield server, recorder
        assert recorder.stop() == 0


@pytest.fixture
def pair(running):
    """A server and a recorder that a module's tests share. Each test must take the lines it causes."""
    server, _ = running
    server.received.clear()
    server.script = Handler.reply
    return running
