"""What a run would do, how long it would take and how much memory it would need."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.costs.ops import Feed
from harness.engines.budget import Budget
from harness.engines.worker import EngineStopped
from harness.experiment.decisions import plan_decisions
from harness.experiment.derived import round_feeds, worth_profiling
from harness.experiment.exact import replay_feeds
from harness.experiment.headroom import budgets, predicted_peak_bytes, within_budget
from harness.experiment.host import DECODE_TOKENS, Host
from harness.experiment.inputs import Inputs, Options, read_inputs
from harness.experiment.plan import Plan, longest_prompt
from harness.experiment.progress import Progress
from harness.models.weights import fetch_weights, is_downloaded
from harness.results.rows import CellRow

_TRIAL_SECONDS = 3.0
_TRIAL_STEP_SECONDS = 0.25
_UNTIMED_SHARE = 1.15  # Reference measurements, warm-ups and repeats of short probes.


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
    """None where no weights would run."""
    expected_seconds: float | None
    """Estimated from a short trial. None where the weights are not yet on this machine."""


def preview(scenario: str | Path, options: Options) -> list[Preview]:
    """Downloads no weights and writes no results."""
    inputs = read_inputs(scenario, options, Progress().warn)
    previews = []
    for plan in inputs.plans:
        budget, guarded, seconds = None, plan, None
        if inputs.scenario.needs_weights:
            budget, guard_bytes = budgets(plan, options.budget_bytes)
            guarded = within_budget(plan, guard_bytes)
            seconds = _expected_seconds(guarded, inputs, options.exact, guard_bytes)
        cells = [
            CellPreview(
                row=after.row,
                requests=len(cell.steps),
                overflows=sum(not step.script for step in cell.steps),
                longest_tokens=max((len(step.prompt.tokens) for step in cell.steps), default=None),
                peak_bytes=predicted_peak_bytes(plan.model, cell),
            )
            for cell, after in zip(plan.cells, guarded.cells, strict=True)
        ]
        previews.append(Preview(plan.model.name, cells, budget, seconds))
    return previews


def _expected_seconds(plan: Plan, inputs: Inputs, exact: bool, budget_bytes: int) -> float | None:
    feeds, generated_tokens = _work(plan, inputs, exact, budget_bytes)
    if not feeds:
        return 0.0
    if not is_downloaded(plan.model):
        return None
    with closing(Host(plan.model, fetch_weights(plan.model), budget_bytes)) as host:
        try:
            rates, token_seconds = _trial(plan, host)
        except EngineStopped:
            return None
    prefill_seconds = float(np.sum(np.array(list(map(_terms, feeds))) @ rates))
    return _UNTIMED_SHARE * prefill_seconds + (generated_tokens + len(feeds)) * token_seconds


def _work(plan: Plan, inputs: Inputs, exact: bool, budget_bytes: int) -> tuple[list[Feed], int]:
    """All that the run would feed, and how many tokens it would generate if replies are as recorded."""
    scenario, feeds, generated_tokens = inputs.scenario, [], 0
    for cells in plan.groups() if "cost" in scenario.measure else ():
        if not exact and worth_profiling(plan.model, cells, scenario, budget_bytes):
            feeds += scenario.repeats * round_feeds(plan.model, cells, scenario.seed)
        else:
            feeds += scenario.repeats * list(replay_feeds(cells))
            generated_tokens += scenario.repeats * DECODE_TOKENS * sum(len(cell.steps) for cell in cells)
    if "tool_choice" in scenario.measure:
        previous = None
        for decision in plan_decisions(plan, scenario):
            if decision.fits:
                tokens = decision.prompt.tokens
                shared_tokens = tokens.shared_with(previous) if previous else 0
                feeds.append(Feed(tokens[shared_tokens:], shared_tokens))
                if decision.mode == "generate":
                    generated_tokens += min(decision.recorded_reply_tokens, scenario.max_reply_tokens)
                previous = tokens
    return feeds, generated_tokens


def _trial(plan: Plan, host: Host) -> tuple[Sequence[float], float]:
    """Seconds per unit of each of `_terms`, and per generated token, from a few seconds of prefill."""
    from scipy.optimize import nnls

    text = longest_prompt(plan.cells)[: plan.window_tokens - DECODE_TOKENS]
    host.start(next(cell.settings for cell in plan.cells if cell.steps))
    feeds, seconds, size_tokens, depth_tokens = [], list[float](), 64, 0
    while sum(seconds) < _TRIAL_SECONDS and depth_tokens < len(text):
        feeds.append(Feed(text[depth_tokens : depth_tokens + size_tokens], depth_tokens, logits=False))
        seconds.append(host.run(feeds[-1:]))
        depth_tokens += size_tokens
        size_tokens *= 2 if seconds[-1] < _TRIAL_STEP_SECONDS else 1
    rates = nnls(np.array(list(map(_terms, feeds))), np.array(seconds))[0]
    return rates, host.token_seconds(text[:DECODE_TOKENS])


def _terms(feed: Feed) -> tuple[float, float]:
    """Tokens, and pairs of tokens that attend to each other."""
    size_tokens = len(feed.tokens)
    return size_tokens, size_tokens * (feed.depth_tokens + size_tokens / 2)
