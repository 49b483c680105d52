"""What a run would do, how long it would take and how much memory it would need."""

from dataclasses import dataclass
from pathlib import Path

from harness.engines.budget import Budget
from harness.experiment.duration import engine_seconds, server_seconds
from harness.experiment.headroom import budgets, predicted_peak_bytes, within_budget
from harness.experiment.inputs import Options, read_inputs
from harness.experiment.progress import Progress
from harness.experiment.served.cost import supported
from harness.experiment.served.sender import Sender
from harness.results.rows import CellRow


@dataclass(frozen=True)
class CellPreview:
    row: CellRow
    requests: int
    overflows: int
    longest_tokens: int | None
    peak_bytes: int | None


@dataclass(frozen=True)
class Preview:
    model: str
    cells: list[CellPreview]
    budget: Budget | None
    """None where no weights would run in our own worker."""
    expected_seconds: float | None
    """Estimated from a short trial. None where the weights are not yet on this machine."""
    uncached_seconds: float | None = None
    """On a server, the same if it reuses nothing."""


def preview(scenario: str | Path, options: Options) -> list[Preview]:
    """Downloads no weights and writes no results."""
    inputs = read_inputs(scenario, options, Progress().warn, dry_run=True)
    previews = []
    for plan in inputs.plans:
        budget, guarded, seconds, uncached_seconds = None, plan, None, None
        served = inputs.servers.get(plan.model.name)
        if inputs.scenario.needs_weights and served:
            sender = Sender(served, plan, Progress())
            guarded = supported(sender, options.allow_unload)
            seconds, uncached_seconds = server_seconds(guarded, inputs.scenario, sender)
        elif inputs.scenario.needs_weights:
            budget, guard_bytes = budgets(plan, options.budget_bytes)
            guarded = within_budget(plan, guard_bytes)
            seconds = engine_seconds(guarded, inputs.scenario, options.exact, guard_bytes)
        cells = [
            CellPreview(
                row=after.row,
                requests=len(cell.steps),
                overflows=sum(not step.script for step in cell.steps),
                longest_tokens=max((len(step.prompt.tokens) for step in cell.steps), default=None),
                peak_bytes=None if served else predicted_peak_bytes(plan.model, cell),
            )
            for cell, after in zip(plan.cells, guarded.cells, strict=True)
        ]
        previews.append(Preview(plan.model.name, cells, budget, seconds, uncached_seconds))
    return previews
