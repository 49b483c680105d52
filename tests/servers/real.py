"""Real servers on loopback, each with a home of its own and nothing to reach beyond this machine."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests import tiny_models

CALL = ("<tool_call>", '\n{"name": "read", "arguments": {"path": "README.md"}}\n', "</tool_call>")
# tiny_models.TOOL_CHATML in Ollama's template language.
GO_TEMPLATE = (
    "{{if .Tools}}<|im_start|>system\n<tools>\n{{range .Tools}}{{json .}}\n{{end}}</tools><|im_end|>\n{{end}}"
    "{{range .Messages}}<|im_start|>{{.Role}}\n{{.Content}}{{if .ToolCalls}}{{range .ToolCalls}}<tool_call>\n"
    '{"name": "{{.Function.Name}}", "arguments": {{.Function.Arguments}}}\n</tool_call>{{end}}{{end}}'
    "<|im_end|>\n{{end}}<|im_start|>assistant\n"
)


def tiny_model(kind, engine, folder):
    """A dense one answers everything with CALL."""
    pytest.importorskip({"llama": "llama_cpp", "mlx": "mlx_lm"}[engine])
    says = CALL if kind == "dense" else ()
    return tiny_models.build(kind, engine, folder, chat_template=tiny_models.TOOL_CHATML, says=says)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def on_path(program):
    return shutil.which(program) or pytest.skip(f"{program} is not on PATH; see docs/servers.md")


class Running:
    def __init__(self, process, port, log):
        self.process, self.port, self.log = process, port, log
        self.url = f"http://127.0.0.1:{port}/v1"

    def ask(self, path, body=None, **options):
        url = f"http://127.0.0.1:{self.port}{path}"
        method = "GET" if body is None and not options else "POST"
        return httpx.request(
            method, url, json=body, trust_env=False, timeout=120, **options
        ).raise_for_status()


@contextmanager
def started(arguments, home, port, health, **variables):
    home.mkdir(parents=True, exist_ok=True)
    env = {name: os.environ[name] for name in ("PATH", "OMP_WAIT_POLICY") if name in os.environ}
    log = home / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            list(map(str, arguments)),
            env=env | {"HOME": str(home), "HF_HUB_OFFLINE": "1"} | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        ) as process,
    ):
        try:
            server, deadline = Running(process, port, log), time.monotonic() + 180
            while True:
                with suppress(httpx.HTTPError):
                    server.ask(health)
                    break
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
                time.sleep(0.1)
            yield server
        finally:
            # With the group, so that Ollama's runner goes too.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def llama_server(model, home, *options, port=None, program=None, window_tokens=8192, threads=1):
    port = port or free_port()
    place = ("--host", "127.0.0.1", "--port", port, "--offline")
    arguments = (program or on_path("llama-server"), "-m", model, "-c", window_tokens, "-t", threads)
    return started((*arguments, *place, *options), home, port, "/health")


def mlx_server(model, home, *options):
    port = free_port()
    (home / ".cache" / "huggingface" / "hub").mkdir(parents=True)
    arguments = (
        sys.executable,
        "-m",
        "mlx_lm",
        "server",
        "--model",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        port,
    )
    return started(
        (*arguments, *options), home, port, "/health", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
    )


@contextmanager
def ollama(model, home, window_tokens):
    """With the model under the name tiny."""
    port, data = free_port(), Path(model).read_bytes()
    variables = {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(window_tokens),
    }
    with started((on_path("ollama"), "serve"), home, port, "/api/version", **variables) as server:
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        server.ask(f"/api/blobs/{digest}", content=data)
        recipe = {"files": {"tiny.gguf": digest}, "template": GO_TEMPLATE, "parameters": {"num_thread": 1}}
        server.ask("/api/create", {"model": "tiny", "stream": False} | recipe)
        yield server
