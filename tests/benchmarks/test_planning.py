"""Planning a long real session beside rendering and tokenising each of its requests."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from harness.experiment.inputs import Options, read_inputs
from tests.conftest import SMOL
from tests.runs import COMMAND, write_scenario


@pytest.mark.parametrize("template", [None, "Qwen3.6.jinja"], ids=["builtin", "Qwen3.6"])
def test_planning(benchmark, samples, tmp_path, template):
    session = samples / "pi" / "v1-before-compaction.jsonl"
    scenario = write_scenario(tmp_path, f"{SMOL}:Q4_0", None, [session], measure=["tokens"], window="256k")
    path = template and samples / "templates" / template
    started = time.perf_counter()
    process = subprocess.Popen(
        [COMMAND, "run", scenario, "--out", tmp_path / "run", *(["--chat-template", path] if path else [])],
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    command_seconds = time.perf_counter() - started
    assert status == 0

    inputs = benchmark.pedantic(read_inputs, (scenario, Options(chat_template=path), print), rounds=3)
    (plan,) = inputs.plans
    peer_seconds = 0
    for step in plan.cells[0].steps:
        started = time.perf_counter()
        ids = plan.model.tokenizer.encode(
            plan.template.template.render(step.prompt.preamble, step.prompt.messages)
        )
        peer_seconds += time.perf_counter() - started
        assert np.array_equal(ids, step.prompt.tokens.ids())
    benchmark.extra_info |= {
        "prompts": len(plan.cells[0].steps),
        "our_seconds": benchmark.stats.stats.median,
        "peer_seconds": peer_seconds,
        "times_faster": peer_seconds / benchmark.stats.stats.median,
        "command_seconds": command_seconds,
        "command_peak_mib": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
