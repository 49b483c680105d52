"""A decision in each of our modes, beside llama-server generating the call with its prompt cache on."""

import time
from contextlib import closing

from harness.experiment.decisions import plan_decisions
from harness.experiment.engine_responder import EngineResponder
from harness.experiment.host import Host
from harness.experiment.inputs import Options, read_inputs
from harness.models import fetch_weights
from tests.benchmarks.test_sweep import llama_server
from tests.runs import write_scenario

# The smallest model at hand that writes calls.
MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_0"


def test_probability_mode_against_llama_server(benchmark, llama_programs, tmp_path):
    keys = {"measure": ["tool_choice"], "choice_modes": ["probability", "generate"], "max_decisions": 24}
    path = write_scenario(tmp_path, MODEL, sessions=(), duplicate_tools=5, window=2048, seed=7, **keys)
    inputs = read_inputs(path, Options(), print)
    (plan,) = inputs.plans
    decisions = [d for d in plan_decisions(plan, inputs.scenario) if d.arm == "main" and d.expected]
    by_mode = {mode: [d for d in decisions if d.mode == mode] for mode in keys["choice_modes"]}
    seconds = {"probability": [], "generate": [], "server": []}
    same = []

    def timed(name, work, *arguments, **options):
        started = time.perf_counter()
        result = work(*arguments, **options)
        seconds[name].append(time.perf_counter() - started)
        return result

    def race():
        # A worker for each mode, so that neither finds the other's prompt in its cache.
        with (
            llama_server(llama_programs, plan.model) as client,
            closing(Host(plan.model, fetch_weights(plan.model), None)) as one,
            closing(Host(plan.model, fetch_weights(plan.model), None)) as other,
        ):
            weigh, generate = (EngineResponder(host, plan, inputs.scenario, print) for host in (one, other))
            for weighed, generated in zip(*by_mode.values(), strict=True):
                body = {
                    "prompt": generated.prompt.tokens.ids().tolist(),
                    "temperature": 0,
                    "cache_prompt": True,
                }
                body |= {"n_predict": 96, "stop": ["</tool_call>"]}
                theirs = timed("server", client.post, "/completion", json=body).json()["content"]
                timed("probability", weigh, weighed)
                ours = timed("generate", generate, generated)
                same.append(f'"{ours.name}"' in theirs if ours.name else "<tool_call>" not in theirs)

    benchmark.pedantic(race, rounds=1)
    # The first decision pays for loading and for the preamble.
    means = {name: sum(times[1:]) / len(times[1:]) for name, times in seconds.items()}
    benchmark.extra_info.update(
        decisions=len(same) - 1,
        server_seconds=means["server"],
        probability_over_server=means["probability"] / means["server"],
        generate_over_server=means["generate"] / means["server"],
        same_tool_share=sum(same) / len(same),
    )
