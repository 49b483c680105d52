"""Derives every request of some cells from a profile, refining it until real replays agree with it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any

from harness.costs.memory import Memory
from harness.costs.ops import Feed
from harness.costs.profile import Profile, Reading
from harness.experiment import checks
from harness.experiment.bench import Bench
from harness.experiment.exact import replay_feeds
from harness.experiment.headroom import predicted
from harness.experiment.plan import Cell, Step, feeds_in, longest_prompt
from harness.experiment.profiling import Profiler
from harness.experiment.progress import effort
from harness.experiment.replay import Cost
from harness.experiment.request_rows import CellRows
from harness.experiment.scenario import Scenario
from harness.experiment.steady import Job, Steady, label
from harness.models.model import Model
from harness.results.folder import key_of
from harness.results.rows import CheckRow, RequestRow

TOLERANCE = 0.05
"""An error above this, or above twice the machine's own noise up to double, refines the profile."""
_MAX_ROUNDS = 3
_FILE = "profile.json"


def round_feeds(model: Model, cells: Sequence[Cell], seed: int) -> list[Feed]:
    """What the first round of profiling and checking feeds."""
    profiler = Profiler(model, cells)
    return _feeds_of(profiler, checks.sample(cells, model, profiler.text, seed, 0))


def _feeds_of(profiler: Profiler, sample: Sequence[list[checks.Check]]) -> list[Feed]:
    return profiler.feeds + feeds_in([op for part in sample for check in part for op in check.script.prefill])


def worth_profiling(model: Model, cells: Sequence[Cell], scenario: Scenario, budget_bytes: int) -> bool:
    """Whether a profile fits the budget and is less work than a replay."""
    if not longest_prompt(cells) or (Profiler(model, cells).peak_bytes or 0) > budget_bytes:
        return False
    return effort(round_feeds(model, cells, scenario.seed)) < effort(replay_feeds(cells))


class Deriver:
    """For cells that share their settings. Readings and checks are saved as they finish."""

    def __init__(self, cells: Sequence[Cell], bench: Bench) -> None:
        self._cells, self._bench = cells, bench
        self._model, self._settings = bench.host.model, cells[0].settings
        self._profiler = Profiler(self._model, cells)
        self._saved: dict[str, Any] = bench.folder.load_json(_FILE) or {}
        empty = {"covers": self._profiler.signature, "readings": {}, "timings": {}, "page_cached": {}}
        name = label(self._model, self._settings)
        # A new budget can bring in cells that the saved probes do not cover.
        saved = self._saved.get(name, {})
        if saved.get("covers") != empty["covers"] or not saved.keys() >= empty.keys():
            self._saved[name] = empty
        self._log = self._saved[name]
        self._samples: dict[str, tuple[int, list[checks.Check]]] = {}

    def derive(self, steady: Steady) -> list[Cell]:
        """Saves the rows. Returns the cells that the profile is too far out for, to be measured instead."""
        jobs: list[Job] = []
        kinds = {
            bool(step.script.reused_tokens) for cell in self._cells for step in cell.steps if step.script
        }
        errors = dict.fromkeys(kinds, math.inf)
        tolerance = TOLERANCE
        repeats, replay_effort = self._bench.scenario.repeats, effort(replay_feeds(self._cells))
        for number in range(max(repeats, _MAX_ROUNDS)):
            # Cold times come from the pass, so a refinement repeats the probes only if warm times are out.
            probes = number < repeats or errors.get(True, 0) > tolerance
            sample = checks.sample(
                self._cells, self._model, self._profiler.text, self._bench.scenario.seed, number
            )
            jobs = [replace(job, done=True) for job in jobs] + self._jobs(number, probes, sample)
            verb = "Profiling" if number < repeats else "Refining the profile of"
            title = f"{verb} {self._model.name}, round {number + 1}"
            round_effort = effort(_feeds_of(self._profiler, sample))
            with self._bench.progress.phase(title, round_effort):
                steady.run(jobs)
            profile = self._profile(number + 1)
            rows = [
                row
                for name, (its_round, stretch) in self._samples.items()
                for row in checks.as_rows(stretch, self._log["timings"][name], profile, its_round)
            ]
            allowance = max(TOLERANCE, 2 * (steady.noise or 0))
            # On a noisy machine more rounds still help, though measuring would do no better.
            tolerance = min(allowance, 2 * TOLERANCE)
            errors = {warm: math.inf if (e := checks.error(rows, warm)) is None else e for warm in kinds}
            if number + 1 >= repeats and max(errors.values()) <= tolerance:
                break
            if number + 1 >= repeats and (number + 2) * round_effort > repeats * replay_effort:
                # One more round would make profiling dearer than measuring.
                return self._save(profile, rows, errors, tolerance)
        # Each check is a single timing, so a small excess is not worth hours of measuring. It is reported.
        return self._save(profile, rows, errors, 2 * allowance)

    def _jobs(self, number: int, probes: bool, sample: Sequence[list[checks.Check]]) -> list[Job]:
        name = f"round {number}"
        jobs = [Job(name, partial(self._read, name, probes), name in self._log["readings"])]
        for part, stretch in enumerate(sample):
            name = f"check {number}.{part}"
            self._samples[name] = number, stretch
            jobs.append(Job(name, partial(self._check, name), name in self._log["timings"]))
        return jobs

    def _save(
        self, profile: Profile, checked: list[CheckRow], errors: dict[bool, float], limit: float
    ) -> list[Cell]:
        self._bench.folder.append(*checked)
        # What was observed is never replaced by what is derived. A failure is tried again, by measuring.
        observed = {
            key_of(r): r.outcome for r in self._bench.folder.rows(RequestRow) if r.timing != "derived"
        }
        doubtful = []
        for cell in self._cells:
            seconds: defaultdict[bool, float] = defaultdict(float)
            costs = [self._cost(cell, step, profile) for step in cell.steps]
            for step, cost in zip(cell.steps, costs, strict=True):
                if cost and step.script:
                    seconds[bool(step.script.reused_tokens)] += cost.prefill_seconds
            rows = CellRows(self._model, cell, self._bench.budget_bytes)
            made = [
                rows.costed(step, 0, cost, "derived") for step, cost in zip(cell.steps, costs, strict=True)
            ]
            failed = any(observed.get(key_of(row), row.outcome) != row.outcome for row in made)
            if failed or sum(errors[warm] * part for warm, part in seconds.items()) > limit * sum(
                seconds.values()
            ):
                doubtful.append(cell)
            else:
                self._bench.folder.append(*(row for row in made if key_of(row) not in observed))
        return doubtful

    def _cost(self, cell: Cell, step: Step, profile: Profile) -> Cost | None:
        if not step.script:
            return None
        if self._model.engine == "llama":
            # llama.cpp allocates all but snapshots when it loads, so that part was seen, not predicted.
            memory = replace(Memory(*self._log["allocated"]), retained_bytes=step.script.retained_bytes)
        else:
            memory = predicted(self._model, cell, step)
        return Cost(
            prefill_seconds=profile.seconds(step.script.prefill),
            token_seconds=profile.at("token", len(step.prompt.tokens)),
            memory=memory,
            load_seconds=profile.at(step.load, step.restored_tokens) if step.load else None,
            load_page_cached=self._log["page_cached"].get(step.load),
        )

    def _profile(self, rounds: int) -> Profile:
        readings = (fields for n in range(rounds) for fields in self._log["readings"][f"round {n}"])
        return Profile(
            (Reading(*fields) for fields in readings), self._model.engine, self._profiler.step_tokens
        )

    def _read(self, name: str, probes: bool, _redo: bool) -> None:
        host = self._bench.host
        host.start(self._settings)
        self._log["allocated"] = astuple(host.worker.memory())
        self._log["readings"][name] = list(
            map(astuple, self._profiler.measure(host, self._bench.progress.fed, probes))
        )
        self._log["page_cached"] |= self._profiler.page_cached
        self._bench.folder.save_json(_FILE, self._saved)

    def _check(self, name: str, _redo: bool) -> None:
        host = self._bench.host
        host.start(self._settings)
        _, stretch = self._samples[name]
        self._log["timings"][name] = list(checks.measure(stretch, host, self._bench.progress.fed))
        self._bench.folder.save_json(_FILE, self._saved)
