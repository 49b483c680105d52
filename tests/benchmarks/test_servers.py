"""Prefill times from llama-server beside our own worker's, both through `run`, taken in alternation."""

import json
from statistics import median

from harness.context.filler import filler
from harness.engines.machine import performance_cores
from harness.experiment.served.marks import Mark
from harness.models import fetch_weights, open_model
from harness.prompts.probing import TOOL_FORMAT
from tests.conftest import SMOL
from tests.runs import rows, run
from tests.servers.real import llama_server

MODEL, WINDOW_TOKENS = f"{SMOL}:Q4_0", 4096
PAIRS, REQUESTS, MESSAGE_CHARS = 5, 4, 1700


def write_session(path, lead=""):
    """A reply is one token, since our worker holds the recorded reply and a server reads it anew."""
    messages = [{"role": "system", "content": lead + filler(200, "system")}]
    for turn in range(REQUESTS):
        messages += [
            {"role": "user", "content": filler(MESSAGE_CHARS, turn)},
            {"role": "assistant", "content": "OK"},
        ]
    path.write_text(json.dumps({"model": "m", "messages": messages}))
    return path


def new_tokens(row):
    return row["prompt_tokens"] - row["reused_tokens"]


def test_beside_llama_server(benchmark, llama_programs, tmp_path):
    weights = fetch_weights(open_model(MODEL))
    plain = write_session(tmp_path / "plain.json")
    # With the mark that requests to a server carry.
    marked = write_session(tmp_path / "marked.json", f"{Mark().text}\n\n")

    def pair(number, url):
        folder, keys = tmp_path / str(number), {"exact": True, "window": WINDOW_TOKENS}
        ours = rows(run(folder / "worker", MODEL, sessions=[marked], **keys))
        theirs = rows(run(folder / "server", url, sessions=[plain], **keys))
        assert len(ours) == REQUESTS
        for one, other in zip(ours, theirs, strict=True):
            assert abs(new_tokens(one) - new_tokens(other)) <= 1 and other["prefill_clock"] == "server"
        return [[row["prefill_seconds"] for row in side] for side in (ours, theirs)]

    with llama_server(
        weights.path,
        tmp_path / "home",
        *("--chat-template-file", TOOL_FORMAT),
        program=llama_programs / "llama-server",
        window_tokens=WINDOW_TOKENS,
        threads=performance_cores(),
    ) as server:
        pairs = benchmark.pedantic(lambda: [pair(number, server.url) for number in range(PAIRS)], rounds=1)
    ratios = [sum(theirs) / sum(ours) for ours, theirs in pairs]
    by_request = [median(theirs[n] / ours[n] for ours, theirs in pairs) for n in range(REQUESTS)]
    benchmark.extra_info |= {
        "our_seconds": median(sum(ours) for ours, _ in pairs),
        "server_seconds": median(sum(theirs) for _, theirs in pairs),
        "median_ratio": median(ratios),
        "least_ratio": min(ratios),
        "greatest_ratio": max(ratios),
        "worst_request_ratio": max(by_request, key=lambda ratio: abs(ratio - 1)),
    }
