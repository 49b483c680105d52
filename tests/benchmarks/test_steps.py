"""Planning a long real session under each context-saving step, beside planning it as recorded."""

import time

import pytest

from harness.experiment.planner import make_plan
from harness.experiment.scenario import Scenario
from harness.prompts.probing import choose_template
from harness.sessions.reading import read_sessions
from tests.steps import STEPS


@pytest.fixture(scope="module", params=[None, "Qwen3.6.jinja"], ids=["builtin", "Qwen3.6"])
def planning(request, smol, samples):
    """A function that plans one cell from nothing, and the seconds that it takes with no step."""
    sessions = read_sessions([samples / "pi" / "v1-before-compaction.jsonl"])
    template = choose_template(smol, request.param and samples / "templates" / request.param)

    def plan(axes):
        scenario = Scenario(title="steps", measure=["tokens"], fixed=axes)
        return make_plan(scenario, sessions, smol, template, 131_072, (), {}).cells[0]

    plan({})
    started = time.perf_counter()
    plan({})
    return plan, time.perf_counter() - started


@pytest.mark.parametrize("step", STEPS)
def test_step(benchmark, planning, step):
    if step in ("top_k", "retrieve"):
        pytest.importorskip("onnxruntime")
    plan, plain_seconds = planning
    cell = benchmark.pedantic(plan, (STEPS[step],), rounds=1)
    assert cell.row.outcome == "ok"
    benchmark.extra_info |= {
        "seconds": benchmark.stats.stats.median,
        "times_no_step": benchmark.stats.stats.median / plain_seconds,
        "embedding_seconds": cell.row.embedding_seconds,
    }
