import gzip
import json
import socket
import threading
import zlib
from datetime import datetime, timedelta
from http.client import IncompleteRead
from random import Random

import pytest

from harness.recording.bodies import MAX_BODY_BYTES, zstd
from tests.recording.servers import BODY, CHAT, FIRST, PATIENCE_SECONDS, REPLY, REST, encoded

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
def test_an_exchange_passes_unchanged_and_is_recorded(pair, path):
    server, recorder = pair
    body = '{ "z": 1.0,\r\n "model":"é\u2028\\ud83d", "a": [] }'.encode()
    server.script = lambda h: h.reply(b'{"b" : 1}\n', headers={"X-Request-Id": "7"})
    response = recorder.ask(body, f"{path}?beta=true&q=a%2Fb", {"Authorization": "Bearer k", "X-Own": "1"})
    assert (response.status, response.read(), response.headers["X-Request-Id"]) == (200, b'{"b" : 1}\n', "7")
    (received,) = server.received
    assert (received.path, received.body) == (f"{path}?beta=true&q=a%2Fb", body)
    assert dict(received.headers) == {
        "Host": server.url.removeprefix("http://"),
        "Accept-Encoding": "identity",
        "Content-Length": str(len(body)),
        "Authorization": "Bearer k",
        "X-Own": "1",
        "Connection": "close",
    }
    line = recorder.next_line()
    assert list(line) == ["format_version", "time", "path", "request", "status", "response", "complete"]
    assert datetime.fromisoformat(line.pop("time")).utcoffset() == timedelta(0)
    assert list(line.pop("request").items()) == list(json.loads(body).items())
    assert line == {"format_version": 1, "path": path, "status": 200, "response": {"b": 1}, "complete": True}


@pytest.mark.parametrize(
    ("method", "path"),
    [("GET", "/v1/models"), ("HEAD", "/"), ("GET", CHAT), ("POST", "/v1/messages/count_tokens")],
)
def test_other_requests_pass_unrecorded(pair, method, path):
    server, recorder = pair
    before = len(recorder.lines())
    response = recorder.ask(BODY if method == "POST" else None, path, method=method)
    assert response.read() == (b"" if method == "HEAD" else encoded(REPLY))
    assert (server.received[0].method, server.received[0].path) == (method, path)
    recorder.ask().read()
    assert recorder.next_line()["request"] == BODY
    assert len(recorder.lines()) == before + 1


def test_a_stream_is_not_held_back(pair):
    server, recorder = pair
    seen = threading.Event()
    server.script = lambda h: (h.stream(FIRST), seen.wait(), h.more(REST, b""))
    response = recorder.ask()
    assert response.read(len(FIRST)) == FIRST
    seen.set()
    assert response.read() == REST
    line = recorder.next_line()
    assert (line["response"], line["complete"]) == ((FIRST + REST).decode(), True)


@pytest.mark.parametrize(
    ("status", "body", "recorded"),
    [(429, b'{"error": {"message": "slow"}}', {"error": {"message": "slow"}}), (503, b"<p>no</p>", None)],
)
def test_errors_pass_through(pair, status, body, recorded):
    server, recorder = pair
    server.script = lambda h: h.reply(body, status, {"Retry-After": "3"})
    response = recorder.ask()
    assert (response.status, response.read(), response.headers["Retry-After"]) == (status, body, "3")
    line = recorder.next_line()
    assert (line["status"], line["response"], line["complete"]) == (status, recorded, True)


@pytest.mark.parametrize("encoding", PACKERS)
def test_compressed_bodies_pass_packed_and_are_recorded_plain(pair, encoding):
    server, recorder = pair
    request = BODY | {"noise": Random(0).randbytes(50_000).hex()}
    body, *frames = map(PACKERS[encoding], (encoded(request), FIRST, REST))
    server.script = lambda h: h.stream(*frames, b"", headers={"Content-Encoding": encoding})
    response = recorder.ask(
        body, headers={"Content-Encoding": encoding, "Accept-Encoding": f"br, {encoding}"}
    )
    assert (response.read(), response.headers["Content-Encoding"]) == (b"".join(frames), encoding)
    assert (server.received[0].body, server.received[0].headers["Accept-Encoding"]) == (body, encoding)
    line = recorder.next_line()
    assert (line["request"], line["response"]) == (request, (FIRST + REST).decode())


def test_a_chunked_request_and_one_that_waits_to_continue(pair):
    server, recorder = pair
    data = encoded(BODY)
    with socket.create_connection(("127.0.0.1", recorder.port), PATIENCE_SECONDS) as client:
        head = (
            f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked"
        )
        client.sendall(f"{head}\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        client.sendall(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data))
        assert recorder.next_line()["request"] == BODY
    assert server.received[0].body == data


def test_many_requests_are_in_flight_at_once(pair):
    server, recorder = pair
    # More than the 100 connections at which aiohttp stops by default.
    count = 105
    everyone = threading.Barrier(count, timeout=PATIENCE_SECONDS)
    server.script = lambda h: (everyone.wait(), h.reply(h.body))
    connections = [recorder.send({"n": n}) for n in range(count)]
    assert [json.load(c.getresponse())["n"] for c in connections] == list(range(count))
    for _ in range(count):
        recorder.wait_for(CHAT)
    pairs = sorted((line["request"]["n"], line["response"]["n"]) for line in recorder.lines()[-count:])
    assert pairs == [(n, n) for n in range(count)]


@pytest.mark.parametrize(
    ("sent", "complete"),
    [(b"", False), (FIRST, False), (FIRST + REST, True)],
    ids=["prefill", "reply", "end"],
)
def test_hanging_up_cancels_the_upstream(pair, sent, complete):
    server, recorder = pair
    started, cancelled = threading.Event(), threading.Event()

    def script(handler):
        if sent:
            handler.stream(sent)
        started.set()
        if handler.rfile.read(1) == b"":
            cancelled.set()

    server.script = script
    connection = recorder.send()
    assert started.wait(PATIENCE_SECONDS)
    if sent:
        assert connection.getresponse().read(len(sent)) == sent
    connection.close()
    assert cancelled.wait(PATIENCE_SECONDS)
    line = recorder.next_line()
    assert (line["request"], line["status"]) == (BODY, 200 if sent else None)
    assert (line["response"], line["complete"]) == (sent.decode() or None, complete)


@pytest.mark.parametrize("chunked", [True, False])
def test_the_agent_sees_an_upstream_die(pair, chunked):
    server, recorder = pair
    server.script = lambda h: h.stream(FIRST) if chunked else h.reply(FIRST, headers={"Content-Length": 999})
    with pytest.raises(IncompleteRead) as broken:
        recorder.ask().read()
    assert broken.value.partial == FIRST
    line = recorder.next_line()
    assert (line["status"], line["response"], line["complete"]) == (200, FIRST.decode(), False)


@pytest.mark.parametrize(("sent", "complete"), [(FIRST, False), (FIRST + REST, True)], ids=["cut", "whole"])
def test_a_stream_that_ends_by_closing_is_judged_by_its_last_event(pair, sent, complete):
    server, recorder = pair
    server.script = lambda h: (h.start(200, {"Content-Type": "text/event-stream"}), h.wfile.write(sent))
    assert recorder.ask().read() == sent
    assert recorder.next_line()["complete"] is complete


@pytest.mark.parametrize("answer", [b"", b"not HTTP\r\n\r\n"])
def test_no_proper_answer_is_a_502_and_is_not_retried(pair, answer):
    server, recorder = pair
    server.script = lambda h: h.wfile.write(answer)
    response = recorder.ask(path=f"{CHAT}?key=in-the-query")
    assert (response.status, len(server.received)) == (502, 1)
    assert recorder.next_line()["status"] is None
    assert "in-the-query" not in recorder.said + response.read().decode()


def test_only_the_named_upstream_is_reached(pair, server):
    upstream, recorder = pair
    other = server.url.removeprefix("http://")
    upstream.script = lambda h: h.reply({}, 307, {"Location": server.url, "Set-Cookie": "a=b"})
    for target in (f"{server.url}/x", f"//{other}/x", f"/@{other}/x"):
        response = recorder.ask(None, target, {"Host": other}, "GET")
        assert (response.status, response.headers["Location"]) == (307, server.url)
    assert recorder.ask(None, other, {"Host": other}, "CONNECT").status == 404
    assert (len(upstream.received), server.received) == (3, [])
    assert not any("Cookie" in received.headers for received in upstream.received)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://page.invalid"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "page.invalid"}, 403),
        ({"Host": "127.0.0.1.page.invalid:80"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Connection": "Upgrade", "Upgrade": "websocket"}, 426),
    ],
)
def test_pages_and_websockets_are_refused(pair, headers, status):
    server, recorder = pair
    response = recorder.ask(None, "/v1/responses", headers, "GET")
    assert (response.status, server.received) == (status, [])
    assert json.load(response)["error"]["message"].startswith("preamble-bench record: ")


def test_a_request_over_the_limit_is_refused(pair):
    server, recorder = pair
    response = recorder.ask(bytes(MAX_BODY_BYTES + 1))
    assert (response.status, server.received) == (413, [])
    assert b"64 MiB" in response.read()


def test_a_malformed_request_is_not_quoted(pair):
    _, recorder = pair
    assert recorder.ask(headers={"Bad Name": "private-value"}).status == 400
    recorder.wait_for("could not be handled")
    assert "private-value" not in recorder.said
