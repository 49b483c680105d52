"""Our prefill rate beside each engine's own benchmark, taken in alternation."""

import json
import re
import subprocess
import sys
from statistics import median

import pytest

from harness.costs.memory import Settings
from harness.costs.ops import Feed, Rewind
from harness.engines.worker import Worker
from harness.models import fetch_weights, open_model
from harness.prompts.tokens import Tokens
from harness.shipped import DATA
from tests.conftest import SMOL

TOKENS, PAIRS, TRIALS = 512, 7, 3


def output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def compare(benchmark, quant, depth_tokens, peer_rates):
    model = open_model(f"{SMOL}:{quant}")
    weights, text = fetch_weights(model), Tokens.of(model.tokenizer.encode((DATA / "filler.txt").read_text()))
    feed = Feed(text[depth_tokens : depth_tokens + TOKENS], depth_tokens)

    def pair():
        # A new process each time, like the peer, since speed differs a little from one process to the next.
        with Worker(model, weights, Settings(depth_tokens + TOKENS), None) as worker:
            worker.run([Feed(text[:depth_tokens], 0)])
            seconds = [worker.run([Rewind(depth_tokens), feed]) for _ in range(1 + TRIALS)][1:]
            threads = worker.describe()["threads"]
        return TOKENS / median(seconds), median(peer_rates(weights.path, threads))

    pairs = benchmark.pedantic(lambda: [pair() for _ in range(PAIRS)], rounds=1)
    ratios = [ours / theirs for ours, theirs in pairs]
    benchmark.extra_info |= {
        "our_tokens_per_second": median(ours for ours, _ in pairs),
        "peer_tokens_per_second": median(theirs for _, theirs in pairs),
        "median_ratio": median(ratios),
        "least_ratio": min(ratios),
        "greatest_ratio": max(ratios),
    }
    assert len(feed.tokens) == TOKENS


@pytest.mark.parametrize("depth_tokens", [0, 2048])
def test_beside_llama_bench(benchmark, llama_programs, depth_tokens):
    def rates(path, threads):
        options = ("-p", TOKENS, "-n", 0, "-d", depth_tokens, "-r", TRIALS, "-t", threads, "-fa", 1)
        (result,) = json.loads(output(llama_programs / "llama-bench", "-m", path, *options, "-o", "json"))
        assert (result["n_prompt"], result["n_depth"]) == (TOKENS, depth_tokens)
        return result["samples_ts"]

    compare(benchmark, "Q4_0", depth_tokens, rates)


def test_beside_mlx_lm_benchmark(benchmark, fast_mlx):
    def rates(path, _):
        said = output(
            sys.executable, "-m", "mlx_lm", "benchmark", "--model", path, "-p", TOKENS, "-g", 1, "-n", TRIALS
        )
        return [float(rate) for rate in re.findall(r"Trial \d+: +prompt_tps=([\d.]+)", said)]

    compare(benchmark, "float32", 0, rates)
