"""Predicted memory of planned requests, and the guard that keeps a run within its budget."""

from bisect import bisect_right
from dataclasses import replace

from harness.costs.memory import Memory, predict_memory
from harness.experiment.plan import Cell, Plan, Step
from harness.models.model import Model
from harness.units import format_bytes


def predicted(model: Model, cell: Cell, step: Step) -> Memory:
    assert step.script
    return predict_memory(
        model,
        cell.settings,
        depth_tokens=step.script.reused_tokens,
        new_tokens=len(step.prompt.tokens) - step.script.reused_tokens,
        retained_bytes=step.script.retained_bytes,
    )


def predicted_peak_bytes(model: Model, cell: Cell) -> int | None:
    peaks = [predicted(model, cell, step).peak_bytes for step in cell.steps if step.script]
    return max(filter(None, peaks), default=None)


def within_budget(plan: Plan, budget_bytes: int) -> Plan:
    """The plan, with the cells that are predicted not to fit skipped."""

    def guarded(cell: Cell) -> Cell:
        # With an architecture that we do not know, the weights are still a floor.
        peak_bytes = predicted_peak_bytes(plan.model, cell) or plan.model.weights_bytes
        if not cell.steps or not peak_bytes or peak_bytes <= budget_bytes:
            return cell
        return cell.skipped(
            "over_budget",
            f"its predicted peak of {format_bytes(peak_bytes)} is over the budget of "
            f"{format_bytes(budget_bytes)}; see `preamble-bench fit` for what would fit",
        )

    return replace(plan, cells=tuple(map(guarded, plan.cells)))


def deepest_tokens(model: Model, cell: Cell, budget_bytes: int) -> int | None:
    """How long this cell's prompt could grow within the window and the budget, if that can be predicted."""
    last = next((step for step in reversed(cell.steps) if step.script), None)
    if not (last and last.script and predicted(model, cell, last).peak_bytes):
        return None
    size_tokens, retained_bytes = len(last.prompt.tokens), last.script.retained_bytes or 0
    new_tokens, cold = size_tokens - last.script.reused_tokens, not last.script.reused_tokens

    def peak_bytes(tokens: int) -> int:
        depth_tokens = 0 if cold else max(0, tokens - new_tokens)
        # Retained caches are taken to grow with the conversation.
        memory = predict_memory(
            model,
            cell.settings,
            depth_tokens=depth_tokens,
            new_tokens=tokens - depth_tokens,
            retained_bytes=retained_bytes * tokens // size_tokens,
        )
        return memory.peak_bytes or 0

    return bisect_right(range(1, cell.settings.window_tokens), budget_bytes, key=peak_bytes)
