import socket

import psutil
import pytest

from harness.engines.servers.process import find_process


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        (["/usr/bin/ollama", "serve"], True),
        (["/usr/bin/Python3", "-m", "ollama"], True),
        (["ssh", "ollama-box", "-L", "11434:localhost:11434"], False),
        ([], False),
    ],
)
def test_a_tunnel_is_not_taken_for_the_server(monkeypatch, arguments, found):
    monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process()])
    monkeypatch.setattr(psutil.Process, "cmdline", lambda _: arguments)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        assert bool(find_process(listening.getsockname()[1], "ollama")) == found
