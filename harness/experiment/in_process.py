"""Measures one model's plan on an engine in our own worker."""

from collections.abc import Callable, Sequence
from contextlib import closing

from harness.costs.fit import fit_model
from harness.engines.worker import EngineStopped
from harness.experiment.bench import Bench
from harness.experiment.choice import measure_choices
from harness.experiment.derived import Deriver, worth_profiling
from harness.experiment.engine_responder import EngineResponder
from harness.experiment.exact import measure_exactly
from harness.experiment.headroom import budgets, within_budget
from harness.experiment.host import Host
from harness.experiment.inputs import Inputs
from harness.experiment.plan import Cell, Plan, longest_prompt
from harness.experiment.progress import Progress
from harness.experiment.recall import measure_recall
from harness.experiment.request_rows import CellRows
from harness.experiment.steady import Steady
from harness.models.weights import Weights
from harness.results.folder import RunFolder, key_of
from harness.results.rows import RequestRow


def measure_in_process(
    plan: Plan,
    inputs: Inputs,
    weights: Weights,
    folder: RunFolder,
    progress: Progress,
    note: Callable[..., None],
) -> None:
    options = inputs.options

    def saved_rows() -> list[RequestRow]:
        return [row for row in folder.rows(RequestRow) if row.model == plan.model.name]

    budget, guard_bytes = budgets(plan, options.budget_bytes)
    # Available memory moves from day to day. The guard follows it; headroom keeps to one figure per run.
    if not (saved := saved_rows()):
        note(budget_bytes=budget.bytes, budget_source=budget.source)
    stated_bytes = next(m["budget_bytes"] for m in folder.info["models"] if m["name"] == plan.model.name)
    note(max_window_tokens=_max_window_tokens(plan, stated_bytes))
    plan = within_budget(plan, guard_bytes, _cells_among(plan, [row for row in saved if row.timing]))
    measured = _cells_among(plan, [row for row in saved if row.timing == "measured"])
    folder.append(*(cell.row for cell in plan.cells))
    with closing(Host(plan.model, weights, guard_bytes)) as host:
        bench = Bench(inputs.scenario, host, folder, progress, stated_bytes)
        if "cost" in inputs.scenario.measure:
            noises = [
                _measure_cost(cells, bench, options.exact or measured.issuperset(cells))
                for cells in plan.groups()
            ]
            timings = {row.timing for row in saved_rows()}
            timing = next((source for source in ("derived", "measured") if source in timings), None)
            note(timing=timing, noise=max(filter(None, noises), default=None))
        if "tool_choice" in inputs.scenario.measure:
            respond = EngineResponder(host, plan, inputs.scenario, progress.warn)
            measure_choices(plan, inputs.scenario, respond, folder, progress)
        if "recall" in inputs.scenario.measure:
            measure_recall(plan, bench)
        if host.runtime:
            note(runtime=host.runtime)


def _max_window_tokens(plan: Plan, budget_bytes: int) -> int | None:
    """As `fit` predicts it, with the baseline's settings."""
    assert plan.model.source
    settings = plan.cells[0].settings
    return fit_model(
        plan.model.source,
        budget_bytes,
        window_tokens=settings.window_tokens,
        kv_bits=settings.kv_bits,
        prefill_step_tokens=settings.prefill_step_tokens,
    ).asked.max_window


def _cells_among(plan: Plan, rows: Sequence[RequestRow]) -> set[Cell]:
    """The cells that have one of these rows for every request that fits."""
    keys = set(map(key_of, rows))
    makers = [CellRows(plan.model, cell) for cell in plan.cells if keys]
    return {m.cell for m in makers if all(key_of(m.counted(s)) in keys for s in m.cell.steps if s.script)}


def _measure_cost(cells: Sequence[Cell], bench: Bench, exact: bool) -> float | None:
    """For cells that share their settings. Returns the machine's repeat noise."""
    model, say = bench.host.model, bench.progress.say
    if not (text := longest_prompt(cells)):
        bench.folder.append(*(CellRows(model, cell).counted(step) for cell in cells for step in cell.steps))
        return None
    steady = Steady(bench.host, cells[0].settings, text, bench.folder, bench.progress.warn)
    if not exact and worth_profiling(model, cells, bench.scenario, bench.host.budget_bytes):
        try:
            if cells := Deriver(cells, bench).derive(steady):
                say("The profile cannot vouch for some cells, so they are measured.")
        except EngineStopped as stopped:
            say(f"{stopped.detail} That ended the profile, so every request is measured.")
    if cells:
        measure_exactly(cells, bench, steady)
    return steady.noise
