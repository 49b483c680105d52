"""Planning a long real session beside rendering and tokenising each of its requests."""

import time

import numpy as np
import pytest

from harness.experiment.inputs import Options, read_inputs
from tests.benchmarks.commands import cost_of
from tests.conftest import SMOL
from tests.runs import write_scenario


@pytest.mark.parametrize("template", [None, "Qwen3.6.jinja"], ids=["builtin", "Qwen3.6"])
def test_planning(benchmark, samples, tmp_path, template):
    session = samples / "pi" / "v1-before-compaction.jsonl"
    scenario = write_scenario(tmp_path, f"{SMOL}:Q4_0", None, [session], measure=["tokens"], window="256k")
    path = template and samples / "templates" / template
    options = ["--chat-template", path] if path else []
    command_seconds, _, command_peak_mib = cost_of("run", scenario, "--out", tmp_path / "run", *options)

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
        "command_peak_mib": command_peak_mib,
    }
