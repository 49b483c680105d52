"""A scripted model server on loopback, and the installed recorder in front of it."""

import json
import re
import signal
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.runs import COMMAND

CHAT = "/v1/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
REPLY = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "hello"}}]}
FIRST = b'data: {"choices":[{"delta":{"content":"hel"},"finish_reason":null}]}\n\n'
REST = b'data: {"choices":[{"delta":{"content":"lo"},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
PATIENCE_SECONDS = 60


@dataclass
class Received:
    method: str
    path: str
    headers: HTTPMessage
    body: bytes


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = PATIENCE_SECONDS

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append(Received(self.command, self.path, self.headers, self.body))
        self.server.script(self)

    do_GET = do_HEAD = do_POST

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body=REPLY, status=200, headers=None):
        data = encoded(body)
        self.start(
            status, {"Content-Type": "application/json", "Content-Length": len(data)} | (headers or {})
        )
        if self.command != "HEAD":
            self.wfile.write(data)

    def stream(self, *chunks, headers=None):
        self.start(
            200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"} | (headers or {})
        )
        self.more(*chunks)

    def more(self, *chunks):
        """An empty chunk ends the stream."""
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        self.script = Handler.reply


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def command(url, out, port=0):
    return [COMMAND, "record", "--upstream", url, "--port", str(port), "--out", str(out)]


def send(port, body=BODY, path=CHAT, headers=None, method="POST"):
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    connection.request(method, path, None if body is None else encoded(body), headers or {})
    return connection


class Recorder:
    def __init__(self, url, out, **options):
        self.out = out
        self.process = subprocess.Popen(command(url, out), stderr=subprocess.PIPE, text=True, **options)
        self.said = ""
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", self.wait_for("Listening"))[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()

    def wait_for(self, pattern):
        watchdog = threading.Timer(PATIENCE_SECONDS, self.process.kill)
        watchdog.start()
        try:
            for line in self.process.stderr:
                self.said += line
                if re.search(pattern, line):
                    return line
        finally:
            watchdog.cancel()
        raise AssertionError(f"The recorder never said {pattern!r}:\n{self.said}")

    def send(self, *args, **options):
        return send(self.port, *args, **options)

    def ask(self, *args, **options):
        return self.send(*args, **options).getresponse()

    def lines(self):
        return [json.loads(line) for line in self.out.read_bytes().splitlines()]

    def next_line(self):
        self.wait_for(r"^\d+: /v1/")
        return json.loads(self.out.read_bytes().splitlines()[-1])

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.ended()

    def ended(self):
        self.wait_for(r"Recorded \d+ of")
        self.said += self.process.stderr.read()
        assert "Traceback" not in self.said
        return self.process.wait(PATIENCE_SECONDS)
