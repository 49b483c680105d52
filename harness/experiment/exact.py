"""Measures every request of some cells, with their repeats interleaved."""

import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from harness.costs.ops import Feed
from harness.engines.worker import EngineStopped
from harness.experiment.bench import Bench
from harness.experiment.plan import Cell, Step
from harness.experiment.progress import effort
from harness.experiment.replay import replay, stretches
from harness.experiment.request_rows import CellRows
from harness.experiment.steady import Job, Steady
from harness.results.folder import key_of
from harness.results.rows import RequestOutcome, RequestRow


def replay_feeds(cells: Sequence[Cell]) -> Iterator[Feed]:
    return (feed for cell in cells for step in cell.steps for feed in step.all_feeds)


def measure_exactly(cells: Sequence[Cell], bench: Bench, steady: Steady) -> None:
    # A request that stopped the worker is tried again, since the cause may have passed.
    saved = {
        key_of(r) for r in bench.folder.rows(RequestRow) if r.timing == "measured" or r.outcome == "overflow"
    }
    replayer, jobs, total = _Replayer(bench), [], 0.0
    for rows, repeat, steps in _interleaved(cells, bench):
        missing = {step for step in steps if key_of(rows.counted(step, repeat)) not in saved}
        name = (
            f"{rows.cell.session.name} {rows.cell.values} {steps[0].kind} {steps[0].request} repeat {repeat}"
        )
        jobs.append(Job(name, partial(replayer.measure, rows, repeat, steps, missing), not missing))
        total += effort(feed for step in steps for feed in step.all_feeds) if missing else 0
    with bench.progress.phase(f"Replaying {len(cells):,} cell(s) on {bench.host.model.name}", total):
        steady.run(jobs)


def _interleaved(cells: Sequence[Cell], bench: Bench) -> Iterator[tuple[CellRows, int, Sequence[Step]]]:
    """Shuffled within each repeat, so that a slow minute does not fall on one condition."""
    shuffler = random.Random(bench.scenario.seed)
    makers = [CellRows(bench.host.model, cell, bench.budget_bytes) for cell in cells]
    parts = [(rows, steps) for rows in makers for steps in stretches(rows.cell.steps)]
    for repeat in range(bench.scenario.repeats):
        for rows, steps in shuffler.sample(parts, len(parts)):
            yield rows, repeat, steps


class _Replayer:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._too_large_tokens: dict[Cell, int] = {}

    def measure(
        self, rows: CellRows, repeat: int, steps: Sequence[Step], missing: set[Step], redo: bool
    ) -> None:
        """Saved requests are run again all the same, because the later ones need the cache they leave."""
        bench, left = self._bench, deque(steps)
        outcome: RequestOutcome = "not_reached"
        try:
            # Running out of memory once is an observation. Doing it again only endangers the machine.
            while left and len(left[0].prompt.tokens) < self._too_large_tokens.get(rows.cell, math.inf):
                if len(left) == len(steps):
                    bench.host.start(rows.cell.settings)
                cost = replay(left[0], bench.host)
                step = left.popleft()
                if redo or step in missing:
                    bench.folder.append(rows.costed(step, repeat, cost, "measured"))
                bench.progress.fed(*step.all_feeds)
        except EngineStopped as stopped:
            bench.progress.warn(f"{stopped.detail} The run goes on.")
            outcome = stopped.outcome
            if outcome == "out_of_memory":
                self._too_large_tokens[rows.cell] = len(left[0].prompt.tokens)
        for step in left:
            if step in missing:
                bench.folder.append(rows.counted(step, repeat, outcome))
            outcome = "not_reached"
