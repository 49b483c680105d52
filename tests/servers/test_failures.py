"""What goes wrong between us and a server, and what must not leak."""

import threading

import pytest

from harness.engines.servers.client import KEY_VARIABLE
from harness.errors import UserError
from tests.report.reading import prose
from tests.runs import rows
from tests.servers.doubles import CHAT, Double, delta, event, serving
from tests.servers.real import free_port
from tests.servers.running import PRIVATE, TURNS, doctor, outcomes, run, saved_text

KEY = "sk-synthetic-0123456789"


def refuse(handler):
    handler.reply({"error": {"message": f"{handler.headers['Authorization']} cannot read {PRIVATE}"}}, 500)


def die(handler):
    handler.stream(delta(content="Hi"))
    handler.close_connection = True


def keep_alive_for_ever(handler):
    handler.stream()
    with pytest.raises(OSError):
        while not threading.Event().wait(0.05):
            handler.more(b": keepalive\n\n", delta(content=""))
    handler.close_connection = True


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        (refuse, "server_error"),
        (lambda handler: handler.stream(event(error={"message": PRIVATE}), b""), "server_error"),
        (die, "disconnected"),
        (lambda handler: handler.stream(delta(content="Hi"), b""), "disconnected"),
        (keep_alive_for_ever, "timeout"),
    ],
)
def test_a_failed_request_has_an_outcome_and_is_tried_again(tmp_path, monkeypatch, capsys, fault, outcome):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    keys = {
        "measure": ["cost", "tool_choice"],
        "options": {"timeout_seconds": 1.5 if outcome == "timeout" else 60},
    }
    with serving(Double()) as server:
        server.fault = lambda handler, body: len(body["messages"]) == 6 and (fault(handler) or True)
        out = run(tmp_path, server.url, **keys)
        assert outcomes(out) == ["ok", "ok", outcome, "not_reached"]
        assert outcomes(out, "choices")[2] == outcome and "tries them again" in prose(out)
        assert PRIVATE not in saved_text(out) and KEY not in saved_text(out) + capsys.readouterr().err
        server.fault, kept = lambda *_: False, rows(out)[:2]
        run(tmp_path, server.url, **keys)
    assert outcomes(out) == ["ok"] * TURNS and rows(out)[:2] == kept
    assert outcomes(out, "choices") == ["no_call"] * 3 + ["exact"]
    assert {each.headers["Authorization"] for each in server.received} == {f"Bearer {KEY}"}


def test_neither_a_redirect_nor_a_proxy_is_used(tmp_path, monkeypatch, tiny_name):
    with serving(Double()) as other, serving(Double()) as server:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        moved = {"Location": other.url.removesuffix("/v1") + CHAT}
        server.fault = lambda handler, _: handler.reply({}, 307, moved) or True
        with pytest.raises(UserError, match="redirects elsewhere"):
            run(tmp_path, server.url, options={"tokenizer": tiny_name("dense", "mlx")})
    assert not other.received


def test_a_missing_key_is_named(tmp_path):
    with serving(Double()) as server:
        server.fault = lambda handler, _: handler.reply({}, 401) or True
        with pytest.raises(UserError, match=KEY_VARIABLE):
            run(tmp_path, server.url)


@pytest.mark.parametrize(
    "ending", ["", "/", "/v1/", "/v1/chat/completions", "/v1#MODEL", "/v1#some%2Fmodel "]
)
def test_the_ways_to_write_a_url(tmp_path, ending):
    with serving(Double()) as server:
        assert outcomes(run(tmp_path, server.url.removesuffix("/v1") + ending, max_requests=1)) == ["ok"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("http://user:secret@127.0.0.1:{port}/v1", r"Cannot connect to http://127.0.0.1:\d+ "),
        ("ftp://127.0.0.1:{port}", "not a server URL"),
        ("http://127.0.0.1:port/v1", "not a server URL"),
        ("model.gguf", "probes a running server"),
    ],
)
def test_refusals(tmp_path, model, message):
    with pytest.raises(UserError, match=message):
        doctor(tmp_path, model.format(port=free_port()))
    assert not (tmp_path / "run").exists()
