"""The time that the recorder adds to the first byte of a reply, beside the direct connection."""

import time
from http.client import HTTPConnection

import numpy as np
import pytest

from tests.recording.servers import CHAT, FIRST, REST, Recorder, encoded, serving

ROUNDS = 100


def conversation(size_bytes):
    message = {"role": "user", "content": 'def greet(name):\n    return f"Hello, {name}"\n' * 20}
    return encoded({"model": "m", "messages": [message] * (size_bytes // len(encoded(message)))})


def first_byte_seconds(connection, body):
    started = time.perf_counter()
    connection.request("POST", CHAT, body, {"Authorization": "Bearer sk-synthetic-0123456789"})
    response = connection.getresponse()
    first = response.read(1)
    seconds = time.perf_counter() - started
    assert first + response.read() == FIRST + REST
    return seconds


@pytest.mark.parametrize("size_bytes", [2_000, 500_000])
def test_first_byte(benchmark, tmp_path, size_bytes):
    body = conversation(size_bytes)
    with serving() as server, Recorder(server.url, tmp_path / "recording.jsonl") as recorder:
        server.script = lambda handler: handler.stream(FIRST, REST, b"")
        direct, proxied = (HTTPConnection("127.0.0.1", port) for port in (server.server_port, recorder.port))
        rounds = []

        def one_round():
            # The third request follows the second at once, and so meets the recorder while it is saving.
            rounds.append([first_byte_seconds(c, body) for c in (direct, proxied, proxied)])
            recorder.wait_for(f"^{2 * len(rounds)}: ")
            server.received.clear()

        benchmark.pedantic(one_round, rounds=ROUNDS, warmup_rounds=1)
        assert recorder.stop() == 0
    assert recorder.out.read_bytes().count(b"\n") == 2 * len(rounds)
    direct_ms, idle_ms, saving_ms = np.array(rounds).T * 1000
    benchmark.extra_info |= {
        "body_bytes": len(body),
        "direct_median_ms": float(np.median(direct_ms)),
        "added_median_ms": float(np.median(idle_ms - direct_ms)),
        "added_p95_ms": float(np.percentile(idle_ms - direct_ms, 95)),
        "added_while_saving_median_ms": float(np.median(saving_ms - direct_ms)),
        "target_ms": 5,
    }
