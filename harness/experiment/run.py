"""Runs a scenario into a run folder, or resumes it."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from harness.engines.budget import Budget, memory_budget
from harness.engines.worker import EngineStopped
from harness.experiment import record
from harness.experiment.bench import Bench
from harness.experiment.choice import measure_choices
from harness.experiment.derived import Deriver, worth_profiling
from harness.experiment.exact import measure_exactly
from harness.experiment.headroom import within_budget
from harness.experiment.host import Host
from harness.experiment.inputs import Inputs, Options, read_inputs
from harness.experiment.plan import Cell, Plan
from harness.experiment.progress import Progress
from harness.experiment.request_rows import CellRows
from harness.experiment.steady import Steady
from harness.models.weights import Weights, fetch_weights
from harness.results.folder import RunFolder, check_usable
from harness.results.rows import RequestRow

LOCAL_RESULTS = Path("results", "local")


def run_scenario(scenario: str | Path, options: Options) -> Path:
    """Returns the run folder. By default it is named after its inputs, so the same command finds it again."""
    progress = Progress()
    inputs = read_inputs(scenario, options, progress.warn)
    needs_weights = inputs.scenario.needs_weights
    if options.out:
        check_usable(options.out)
    weights = {plan.model.name: fetch_weights(plan.model) for plan in inputs.plans if needs_weights}
    info = record.describe(inputs, weights)
    identity = record.identity(info, inputs, options)
    path = options.out or LOCAL_RESULTS / f"{inputs.name}-{record.short_hash(identity)[:8]}"
    with RunFolder.open(path, identity, info) as folder:
        progress.say(f"Writing to {path}")
        for plan in inputs.plans:
            if needs_weights:
                _measure(plan, inputs, options, weights[plan.model.name], folder, progress)
            else:
                folder.append(*(cell.row for cell in plan.cells))
            if "tokens" in inputs.scenario.measure and "cost" not in inputs.scenario.measure:
                folder.append(*(CellRows(plan.model, c).counted(s) for c in plan.cells for s in c.steps))
        folder.update(warnings=progress.warnings)
    return path


def budget_for(plan: Plan, options: Options) -> Budget:
    return (
        Budget(options.budget_bytes, "--budget") if options.budget_bytes else memory_budget(plan.model.engine)
    )


def _measure(
    plan: Plan, inputs: Inputs, options: Options, weights: Weights, folder: RunFolder, progress: Progress
) -> None:
    def note(**facts: Any) -> None:
        folder.update(
            models=[m | facts if m["name"] == plan.model.name else m for m in folder.info["models"]]
        )

    def saved_rows() -> list[RequestRow]:
        return [row for row in folder.rows(RequestRow) if row.model == plan.model.name]

    budget = budget_for(plan, options)
    # Available memory moves from day to day. The guard follows it; headroom keeps to one figure per run.
    if not saved_rows():
        note(budget_bytes=budget.bytes, budget_source=budget.source)
    stated_bytes = next(m["budget_bytes"] for m in folder.info["models"] if m["name"] == plan.model.name)
    plan = within_budget(plan, budget.bytes)
    folder.append(*(cell.row for cell in plan.cells))
    with closing(Host(plan.model, weights, budget.bytes)) as host:
        bench = Bench(inputs.scenario, host, folder, progress, stated_bytes)
        if "cost" in inputs.scenario.measure:
            noises = [_measure_cost(cells, bench, options.exact) for cells in plan.groups()]
            timings = {row.timing for row in saved_rows()}
            timing = next((source for source in ("derived", "measured") if source in timings), None)
            note(timing=timing, noise=max(filter(None, noises), default=None))
        if "tool_choice" in inputs.scenario.measure:
            measure_choices(plan, inputs.sessions, bench)
        if host.runtime:
            note(runtime=host.runtime)


def _measure_cost(cells: Sequence[Cell], bench: Bench, exact: bool) -> float | None:
    """For cells that share their settings. Returns the machine's repeat noise."""
    steps = [step for cell in cells for step in cell.steps]
    text = max((step.prompt.tokens for step in steps), key=len)[: cells[0].settings.window_tokens]
    steady = Steady(bench.host, cells[0].settings, text, bench.folder, bench.progress.warn)
    if not exact and worth_profiling(bench.host.model, cells, bench.scenario):
        # If the profile stops the worker, a replay shows which requests do.
        with suppress(EngineStopped):
            if cells := Deriver(cells, bench).derive(steady):
                bench.progress.say("The profile is too far out for some cells, so they are measured.")
    if cells:
        measure_exactly(cells, bench, steady)
    return steady.noise
