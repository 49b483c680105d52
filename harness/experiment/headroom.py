"""Predicted memory of planned requests, and the guard that keeps a run within its budget."""

from bisect import bisect_right
from collections.abc import Container
from dataclasses import replace

from harness.costs.memory import Memory, predict_memory, snapshot_bytes
from harness.costs.profile import batched_tokens
from harness.engines.budget import Budget, memory_budget
from harness.experiment.plan import Cell, Plan, Step
from harness.models.model import Model
from harness.units import format_bytes


def budgets(plan: Plan, given_bytes: int | None) -> tuple[Budget, int]:
    """The budget that headroom is stated against, and the guard's, which never exceeds the machine's own."""
    machine = memory_budget(plan.model.engine)
    stated = Budget(given_bytes, "--budget") if given_bytes else machine
    return stated, min(stated.bytes, machine.usable_bytes)


def predicted(model: Model, cell: Cell, step: Step) -> Memory:
    assert step.script
    # MLX copies a cache only after the large chunks are done, so scratch and copies peak at different feeds.
    retained = step.script.retained_by_feed if model.engine == "mlx" else [step.script.retained_bytes]
    at_feeds = (
        predict_memory(
            model,
            cell.settings,
            depth_tokens=feed.depth_tokens,
            new_tokens=batched_tokens(feed, model.engine) + 1,
            retained_bytes=None if step.script.retained_bytes is None else retained_bytes,
        )
        for feed, retained_bytes in zip(step.feeds, retained, strict=False)
    )
    peak = max(at_feeds, key=lambda memory: memory.peak_bytes or 0)
    if peak.scratch_bytes is None or peak.retained_bytes is None:
        return peak
    # Split it as a measured peak is split: all that the request retains, and scratch as the rest.
    rest_bytes = peak.retained_bytes + peak.scratch_bytes
    held_bytes = min(step.script.retained_bytes or 0, rest_bytes)
    return replace(peak, retained_bytes=held_bytes, scratch_bytes=rest_bytes - held_bytes)


def predicted_peak_bytes(model: Model, cell: Cell) -> int | None:
    peaks = [predicted(model, cell, step).peak_bytes for step in cell.steps if step.script]
    return max(filter(None, peaks), default=None)


def within_budget(plan: Plan, budget_bytes: int, finished: Container[Cell] = ()) -> Plan:
    """The plan, with the cells that are predicted not to fit skipped."""

    def guarded(cell: Cell) -> Cell:
        # With an architecture that we do not know, the weights are still a floor.
        peak_bytes = predicted_peak_bytes(plan.model, cell) or plan.model.weights_bytes
        if not cell.steps or cell in finished or not peak_bytes or peak_bytes <= budget_bytes:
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

    def growth(tokens: int) -> int:
        # MLX retains whole copies of the conversation. llama.cpp's checkpoints are of one size.
        return snapshot_bytes(model, cell.settings, tokens, False) or 1 if model.engine == "mlx" else 1

    def peak_bytes(tokens: int) -> int:
        depth_tokens = 0 if cold else max(0, tokens - new_tokens)
        memory = predict_memory(
            model,
            cell.settings,
            depth_tokens=depth_tokens,
            new_tokens=tokens - depth_tokens,
            retained_bytes=round(retained_bytes * growth(tokens) / growth(size_tokens)),
        )
        return memory.peak_bytes or 0

    return bisect_right(range(1, cell.settings.window_tokens), budget_bytes, key=peak_bytes)
