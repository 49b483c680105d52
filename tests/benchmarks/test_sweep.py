"""The whole `run` command beside sending each of its requests to llama-server."""

import json
import random
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest

from harness.engines.machine import performance_cores
from harness.experiment.inputs import Options, read_inputs
from harness.models import fetch_weights
from harness.sessions.export import chat_body
from harness.sessions.model import Request
from harness.shipped import DATA
from tests.conftest import SMOL
from tests.conversations import shipped
from tests.runs import command, rows, write_scenario
from tests.servers import real

WINDOW_TOKENS, REQUESTS = 8192, 25
VARY = {
    "preamble_tokens": [850, 950, 1050],
    "tool_count": [4, 6],
    "reserve_tokens": [4096, 5120],
    "cache": ["fresh", "cold"],
}


def shuffled_sessions(folder, count):
    """Sessions of 25 requests, each a different order of the user turns of two shipped ones."""
    turns = []
    for name in ("fix-bug", "add-feature"):
        last = shipped(name).requests[-1]
        for message in (*last.messages, last.reply):
            turns += [[]] * (message.role == "user")
            turns[-1] = [*turns[-1], message]
    for seed in range(count):
        messages = tuple(m for turn in random.Random(seed).sample(turns, len(turns)) for m in turn)
        path = folder / f"shuffled-{seed}.json"
        path.write_text(json.dumps(chat_body(Request(last.preamble, messages, None))))
        yield path


@contextmanager
def llama_server(programs, model):
    weights, options = fetch_weights(model).path, ("-np", 1, "--cache-ram", 0)
    keys = {
        "program": programs / "llama-server",
        "window_tokens": WINDOW_TOKENS,
        "threads": performance_cores(),
    }
    with (
        TemporaryDirectory() as home,
        real.llama_server(weights, Path(home), *options, **keys) as server,
        httpx.Client(base_url=server.url.removesuffix("/v1"), timeout=600, trust_env=False) as client,
    ):
        yield client


def send(client, cell):
    """The least that a replay can do: ready-made token ids, and one generated token for each request."""
    started = time.perf_counter()
    for step in cell.steps:
        body = {
            "prompt": step.prompt.tokens.ids().tolist(),
            "n_predict": 1,
            "cache_prompt": not step.starts_empty,
        }
        timings = client.post("/completion", json=body).raise_for_status().json()["timings"]
        assert timings["cache_n"] + timings["prompt_n"] == len(step.prompt.tokens)
    return time.perf_counter() - started


def prefilled_tokens(cells):
    return sum(len(feed.tokens) for cell in cells for step in cell.steps for feed in step.feeds)


@pytest.mark.parametrize(("sessions", "cells_sent"), [(1, 12), (10, 2)], ids=["one_session", "ten_sessions"])
def test_sweep(benchmark, llama_programs, tmp_path, sessions, cells_sent):
    """`cells_sent` of the cold cells, and as many of the others, go to the server."""
    paths = (
        shuffled_sessions(tmp_path, sessions) if sessions > 1 else [DATA / "sessions" / "add-feature.jsonl"]
    )
    scenario = write_scenario(
        tmp_path, f"{SMOL}:Q4_0", VARY, list(paths), window=WINDOW_TOKENS, max_requests=REQUESTS
    )
    (plan,) = read_inputs(scenario, Options(), print).plans
    fetch_weights(plan.model)
    folders = [tmp_path / f"run{number}" for number in range(3)]
    unused = iter(folders)
    benchmark.pedantic(
        lambda: command("run", scenario, "--out", next(unused), check=True), rounds=len(folders)
    )
    for folder in folders:
        assert (
            sum(row["kind"] == "turn" and row["outcome"] == "ok" for row in rows(folder))
            == 24 * sessions * REQUESTS
        )
    peer_seconds = 0
    with llama_server(llama_programs, plan.model) as client:
        for cache in VARY["cache"]:
            cells = [cell for cell in plan.cells if cell.condition.cache == cache]
            sent = random.Random(0).sample(cells, cells_sent)
            peer_seconds += (
                sum(send(client, c) for c in sent) * prefilled_tokens(cells) / prefilled_tokens(sent)
            )
    our_seconds = benchmark.stats.stats.median
    benchmark.extra_info |= {
        "our_seconds": our_seconds,
        "peer_seconds": peer_seconds,
        "cells_sent": f"{2 * cells_sent} of {len(plan.cells)}",
        "times_sooner": peer_seconds / our_seconds,
        "our_slowest_seconds": benchmark.stats.stats.max,
    }
