"""Runs a scenario into a run folder, or resumes it."""

from functools import partial
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.experiment import record
from harness.experiment.headroom import budgets, within_budget
from harness.experiment.in_process import measure_in_process
from harness.experiment.inputs import Options, read_inputs
from harness.experiment.plan import Plan
from harness.experiment.progress import Progress
from harness.experiment.request_rows import CellRows
from harness.experiment.served.run import measure_served
from harness.models.weights import fetch_weights, is_downloaded
from harness.results.folder import DRIFT_WARNING, LOCAL_RESULTS, RunFolder, check_usable, short_hash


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
    identity = record.identity(info, inputs)
    path = options.out or LOCAL_RESULTS / f"{inputs.name}-{short_hash(identity)[:8]}"
    with RunFolder.open(path, identity, info) as folder:
        progress.say(f"Writing to {path}")
        # Drift is judged afresh from the saved readings, since this run may redo what it affected.
        earlier = [warning for warning in folder.info["warnings"] if not warning.startswith(DRIFT_WARNING)]
        progress.keep_warnings(earlier, lambda warnings: folder.update(warnings=warnings))
        for plan in inputs.plans:
            note = partial(_note, folder, plan)
            if plan.model.name in weights:
                measure_in_process(plan, inputs, weights[plan.model.name], folder, progress, note)
            elif needs_weights:
                served = inputs.servers[plan.model.name]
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
