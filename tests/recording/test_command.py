import gzip
import json
import os
import resource
import signal
import socket
import subprocess
import threading
from base64 import b64encode
from http.client import IncompleteRead

import pytest

from harness.recording.bodies import MAX_BODY_BYTES
from tests.recording.servers import (
    BODY,
    FIRST,
    PATIENCE_SECONDS,
    REPLY,
    REST,
    Recorder,
    command,
    encoded,
    serving,
)


def refusal(url, out, port=0):
    result = subprocess.run(command(url, out, port), capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    return result.stderr


def test_a_port_in_use_or_the_upstreams_own_is_refused(server, tmp_path):
    with serving() as other:
        assert "in use" in refusal(server.url, tmp_path / "r", other.server_port)
    assert "upstream's own" in refusal(server.url, tmp_path / "r", server.server_port)
    assert not list(tmp_path.iterdir())


def test_another_file_is_refused_and_left_alone(server, tmp_path):
    out = tmp_path / "session.jsonl"
    out.write_text('{"type":"session"}')
    out.chmod(0o644)
    assert "other than a recording" in refusal(server.url, out)
    assert (out.read_text(), out.stat().st_mode & 0o777) == ('{"type":"session"}', 0o644)


def test_an_upstream_that_is_down_is_a_clear_502(tmp_path):
    # Bound but not listening, so that nothing else can take the port.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        with Recorder(url, tmp_path / "r") as recorder:
            response = recorder.ask()
            assert response.status == 502
            assert f"No answer from {url}" in json.load(response)["error"]["message"]
            line = recorder.next_line()
    assert (line["request"], line["status"], line["response"], line["complete"]) == (BODY, None, None, False)


def test_credentials_reach_the_upstream_alone(server, tmp_path):
    mcp = {"name": "docs", "url": f"{server.url}/mcp?k=SECRET5", "authorization_token": "SECRET6"}
    body = BODY | {"mcp_servers": [mcp]}
    server.script = lambda h: h.reply({"detail": f"{h.path} {h.headers} {h.body} SECRET1"}, 401)
    url = server.url.replace("//", "//me:SECRET1@") + "/v1/?key=SECRET2"
    with serving() as outside:
        proxies = dict.fromkeys(("http_proxy", "HTTP_PROXY", "ALL_PROXY"), outside.url)
        environment = os.environ | proxies | {"no_proxy": "", "NO_PROXY": ""}
        with Recorder(url, tmp_path / "r", env=environment) as recorder:
            response = recorder.ask(body, "/v1/v1/messages?t=SECRET3", {"x-api-key": "SECRET4"})
            assert all(f"SECRET{n}" in text for text in [response.read().decode()] for n in range(1, 7))
            assert recorder.stop() == 0
        assert not outside.received
    (received,) = server.received
    basic = b64encode(b"me:SECRET1").decode()
    assert (received.path, received.body) == ("/v1/messages?key=SECRET2&t=SECRET3", encoded(body))
    assert received.headers["Authorization"] == f"Basic {basic}"
    kept = recorder.out.read_text() + recorder.said
    assert "SECRET" not in kept and basic not in kept
    assert recorder.lines()[0]["request"]["mcp_servers"] == [{"name": "docs", "url": f"{server.url}/mcp"}]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_lets_one_reply_finish_and_saves_those_it_cuts_off(server, tmp_path, number):
    stopping, waiting = threading.Event(), threading.Event()

    def script(handler):
        kind = json.loads(handler.body)["kind"]
        waiting.set() if kind == "prefill" else handler.stream(FIRST)
        if kind == "quick":
            stopping.wait()
            handler.more(REST, b"")
        else:
            handler.rfile.read(1)

    server.script = script
    with Recorder(server.url, tmp_path / "r") as recorder:
        quick, slow, prefill = (recorder.send({"kind": kind}) for kind in ("quick", "slow", "prefill"))
        quick_reply, slow_reply = quick.getresponse(), slow.getresponse()
        assert waiting.wait(PATIENCE_SECONDS) and slow_reply.read(len(FIRST)) == FIRST
        recorder.process.send_signal(number)
        recorder.wait_for("Waiting")
        stopping.set()
        assert quick_reply.read() == FIRST + REST
        # A user presses Ctrl-C again; a service manager just waits.
        assert (recorder.stop() if number == signal.SIGINT else recorder.ended()) == 0
        with pytest.raises(IncompleteRead):
            slow_reply.read()
        with pytest.raises(ConnectionError):
            prefill.getresponse()
    assert {line["request"]["kind"]: (line["response"], line["complete"]) for line in recorder.lines()} == {
        "quick": ((FIRST + REST).decode(), True),
        "slow": (FIRST.decode(), False),
        "prefill": (None, False),
    }


def test_a_failed_write_is_reported_and_the_next_recorder_carries_on(server, tmp_path):
    out = tmp_path / "r"

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    with Recorder(server.url, out, preexec_fn=small_disk, env=environment) as recorder:
        assert json.load(recorder.ask()) == REPLY
        assert "File too large" in recorder.wait_for("not recorded")
        assert json.load(recorder.ask()) == REPLY
        assert recorder.stop() == 2
        assert "Recorded 0 of 2" in recorder.said
    cut_off = out.read_bytes()
    out.chmod(0o644)
    with Recorder(server.url, out) as recorder:
        assert out.stat().st_mode & 0o777 == 0o600
        recorder.ask().read()
        assert recorder.stop(signal.SIGHUP) == 0
    first, second = out.read_bytes().splitlines()
    assert (len(first), first, json.loads(second)["response"]) == (100, cut_off, REPLY)


def test_bodies_that_cannot_be_recorded_still_pass(server, tmp_path):
    cases = [
        (b"{broken", "identity", "not a JSON object"),
        (b"abc", "zstd", "not valid zstd"),
        (b"abc", "br", "compressed with 'br'"),
        (gzip.compress(bytes(MAX_BODY_BYTES + 1), 1), "gzip", "over 64 MiB"),
        *((b'{"messages":' + b"[" * n + b"]" * n + b"}", "identity", "nested") for n in (150, 10**5)),
    ]
    with Recorder(server.url, tmp_path / "r") as recorder:
        for body, encoding, cause in cases:
            assert json.load(recorder.ask(body, headers={"Content-Encoding": encoding})) == REPLY
            assert server.received[-1].body == body
            assert cause in recorder.wait_for("not recorded")
        server.script = lambda h: h.reply(bytes(MAX_BODY_BYTES + 1))
        assert len(recorder.ask().read()) == MAX_BODY_BYTES + 1
        assert recorder.stop() == 2
    assert "recorded as null: its body is over 64 MiB" in recorder.said
    assert [(line["request"], line["response"]) for line in recorder.lines()] == [(BODY, None)]
