"""The real hub client against a small hub on loopback."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests import tiny_models
from tests.models.files import edit_json, split_gguf

COMMIT = "c" * 40
# The client reads its settings on import, so each use is a process.
CLIENT = """
import sys
from harness.errors import UserError
from harness.models import fetch_weights, open_model
try:
    model = open_model(sys.argv[1])
    print(model.name, model.tokenizer.decode(model.tokenizer.encode("hello")), model.weights_bytes)
    if "fetch" in sys.argv:
        print(fetch_weights(model).path)
except UserError as error:
    print("refused:", error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        self.server.requests.append((self.command, path, self.headers["Range"]))
        if path == "/api/models/owner/model":
            return self.reply(200, json.dumps({"id": "owner/model", "sha": COMMIT}).encode())
        if path == f"/api/models/owner/model/tree/{COMMIT}":
            tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0"} for name in files]
            return self.reply(200, json.dumps(tree).encode())
        data = files.get(path.removeprefix(f"/owner/model/resolve/{COMMIT}/"))
        if data is None:
            return self.reply(404, b"")
        if self.headers["Range"] and self.server.ranges:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            return self.reply(206, data[first : last + 1])
        return self.reply(200, data)

    do_HEAD = do_GET

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests, server.ranges = {}, [], True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(hub, tmp_path):
    def run(*arguments, port=hub.server_port):
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path / "hf"), "no_proxy": "*"}
        return subprocess.check_output(
            [sys.executable, "-c", CLIENT, *arguments], env=env, text=True, timeout=60
        )

    return run


@pytest.fixture
def dead_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def publish(hub, folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    hub.files |= {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def whole_downloads(hub):
    return {
        Path(path).name for method, path, part in hub.requests if method == "GET" and not part and "." in path
    }


@pytest.mark.parametrize("ranges", [True, False])
def test_a_gguf_opens_without_its_weights_and_then_without_the_hub(hub, client, tmp_path, ranges):
    pytest.importorskip("llama_cpp")
    path = Path(tiny_models.build("dense", "llama", tmp_path, hidden=256, vocabulary=4096))
    hub.files, hub.ranges = {"m-Q4_K_M.gguf": path.read_bytes(), "mmproj-Q4_K_M.gguf": b""}, ranges
    opened = client("hf.co/owner/model")
    assert opened.startswith("owner/model:Q4_K_M hello")
    assert [part for _, _, part in hub.requests if part] == ["bytes=0-2097151"]
    assert not whole_downloads(hub)
    hub.requests.clear()
    assert client("owner/model:q4_k_m") == opened
    assert not hub.requests


def test_every_part_of_a_split_gguf_is_fetched(hub, client, gguf_path, tmp_path, dead_port):
    parts = split_gguf(gguf_path, tmp_path / "repository" / "F32" / "m-F32.gguf")
    publish(hub, tmp_path / "repository")
    client("owner/model")
    assert "cannot be reached" in client("owner/model", "fetch", port=dead_port)
    fetched = client("owner/model", "fetch")
    assert Path(fetched.splitlines()[1]).read_bytes() == parts[0].read_bytes()
    assert whole_downloads(hub) == {part.name for part in parts}
    assert client("owner/model", "fetch", port=dead_port) == fetched


def test_safetensors_are_downloaded_only_to_convert(hub, client, folder):
    pytest.importorskip("llama_cpp")
    (folder / "code.py").write_text("raise SystemExit")
    publish(hub, folder)
    assert client("owner/model:Q8_0").startswith("owner/model:Q8_0 hello")
    assert "model.safetensors" not in whole_downloads(hub)
    assert Path(client("owner/model:Q8_0", "fetch").splitlines()[1]).read_bytes()[:4] == b"GGUF"
    assert "code.py" not in whole_downloads(hub)


def test_another_architecture_is_refused_before_the_download(hub, client, folder):
    edit_json(folder / "config.json", model_type="qwen3")
    publish(hub, folder)
    assert "Name a GGUF repository" in client("owner/model:Q4_0", "fetch")
    assert "model.safetensors" not in whole_downloads(hub)


def test_an_unknown_repository_and_no_network_are_explained(client, dead_port):
    assert "Check the name" in client("owner/absent")
    assert "cannot be reached" in client("owner/model", port=dead_port)


def test_what_another_program_downloaded_works_offline(client, folder, tmp_path, dead_port):
    repository = tmp_path / "hf" / "hub" / "models--owner--model"
    shutil.copytree(folder, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    assert client("owner/model:4bit", port=dead_port).startswith("owner/model:4bit hello")
