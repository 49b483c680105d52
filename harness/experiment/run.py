"""Runs a scenario into a run folder, or resumes it."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from harness.costs.fit import fit_model
from harness.engines.worker import EngineStopped
from harness.errors import UserError
from harness.experiment import record
from harness.experiment.bench import Bench
from harness.experiment.choice import measure_choices
from harness.experiment.derived import Deriver, worth_profiling
from harness.experiment.engine_responder import EngineResponder
from harness.experiment.exact import measure_exactly
from harness.experiment.headroom import budgets, within_budget
from harness.experiment.host import Host
from harness.experiment.inputs import Inputs, Options, read_inputs
from harness.experiment.plan import Cell, Plan, longest_prompt
from harness.experiment.progress import Progress
from harness.experiment.published import masked
from harness.experiment.recall import measure_recall
from harness.experiment.request_rows import CellRows
from harness.experiment.scenario import changed_axes
from harness.experiment.served.run import measure_served
from harness.experiment.steady import DRIFT_WARNING, Steady
from harness.models.weights import Weights, fetch_weights, is_downloaded
from harness.results.folder import LOCAL_RESULTS, RunFolder, check_usable, key_of, short_hash
from harness.results.rows import RequestRow


def run_scenario(scenario: str | Path, options: Options) -> Path:
    """Returns the run folder. By default it is named after its inputs, so the same command finds it again."""
    progress = Progress()
    inputs = read_inputs(scenario, options, progress.warn)
    needs_weights = inputs.scenario.needs_weights
    if options.out:
        check_usable(options.out)
    in_process = [plan for plan in inputs.plans if needs_weights and plan.model.name not in inputs.servers]
    for plan in in_process:
        _refuse_futile_download(plan, options)
    weights = {plan.model.name: fetch_weights(plan.model) for plan in in_process}
    info = record.describe(inputs, weights)
    identity = record.identity(info, inputs, options)
    path = options.out or LOCAL_RESULTS / f"{inputs.name}-{short_hash(identity)[:8]}"
    with RunFolder.open(path, identity, info) as folder:
        progress.say(f"Writing to {path}")
        # Drift is judged afresh from the saved readings, since this run may redo what it affected.
        earlier = [warning for warning in folder.info["warnings"] if not warning.startswith(DRIFT_WARNING)]
        progress.keep_warnings(earlier, lambda warnings: folder.update(warnings=warnings))
        for plan in inputs.plans:
            if plan.cells:
                _note(folder, plan, baseline=masked(changed_axes(plan.cells[0].condition)))
            if plan.model.name in weights:
                _measure(plan, inputs, options, weights[plan.model.name], folder, progress)
            elif needs_weights:
                served, note = inputs.servers[plan.model.name], partial(_note, folder, plan)
                measure_served(served, plan, inputs.scenario, options, folder, progress, note)
            else:
                folder.append(*(cell.row for cell in plan.cells))
            if "tokens" in inputs.scenario.measure and "cost" not in inputs.scenario.measure:
                cells = plan.replayed_cells
                folder.append(*(CellRows(plan.model, c).counted(s) for c in cells for s in c.steps))
    return path


def _refuse_futile_download(plan: Plan, options: Options) -> None:
    if not is_downloaded(plan.model):
        cells = within_budget(plan, budgets(plan, options.budget_bytes)[1]).cells
        if not any(cell.steps for cell in cells):
            raise UserError(
                f"No cell can run on {plan.model.name}, so it was not downloaded: {cells[0].row.reason}."
            )


def _note(folder: RunFolder, plan: Plan, **facts: Any) -> None:
    folder.update(models=[m | facts if m["name"] == plan.model.name else m for m in folder.info["models"]])


def _measure(
    plan: Plan, inputs: Inputs, options: Options, weights: Weights, folder: RunFolder, progress: Progress
) -> None:
    note = partial(_note, folder, plan)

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
