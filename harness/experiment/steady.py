"""Repeats a reference measurement between jobs, and redoes the jobs that ran while the machine drifted."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, median_low
from typing import Any

from harness.costs.memory import Settings, step_tokens
from harness.costs.ops import Clear, Feed
from harness.engines.machine import Monitor
from harness.engines.worker import EngineStopped
from harness.experiment.host import Host
from harness.models.model import Model
from harness.prompts.tokens import Tokens
from harness.results.folder import DRIFT_WARNING, RunFolder

# Redoing what lies within a machine's ordinary noise gains nothing, so the tolerance follows it.
_TOLERANCES = (0.10, 0.20)
_FILE = "drift.json"
_REFERENCE_SECONDS = 0.2
_FEEDS_PER_READING = 3
_WORK_PER_REFERENCE = 20  # Keeps the reference to a twentieth of the run.
_MAX_REDOS = 2
_PAUSES_SECONDS = (0, 1, 2, 4)
# Battery and thermal state are worth a warning, but it is the reference that shows whether they slowed us.
_SPOILERS = {"other_load", "swapping"}


def label(model: Model, settings: Settings) -> str:
    """Names what a speed belongs to, in saved files."""
    return f"{model.name}, {settings.kv_bits}-bit KV, steps of {step_tokens(model.engine, settings)}"


@dataclass(frozen=True)
class Job:
    name: str
    """The same in every run of the same command."""
    run: Callable[[bool], None]
    """Starts from an empty cache and saves its results. Given True, it replaces those already saved."""
    done: bool = False


class Steady:
    """For one model and its settings. Readings are saved, so a resumed run is held to the same speed."""

    def __init__(
        self, host: Host, settings: Settings, text: Tokens, folder: RunFolder, warn: Callable[[str], None]
    ) -> None:
        self._host, self._settings, self._text, self._folder, self._warn = host, settings, text, folder, warn
        self._saved: dict[str, Any] = folder.load_json(_FILE) or {}
        self._log = self._saved.setdefault(
            label(host.model, settings), {"reference_tokens": None, "readings": [], "jobs": {}}
        )
        self._monitor = Monitor()
        self._next_reading = 0.0

    @property
    def noise(self) -> float | None:
        """The typical difference between one reading and the next, as a fraction."""
        changes = [abs(after / before - 1) for before, after in pairwise(self._seconds)]
        return median(changes) if changes else None

    @property
    def _tolerance(self) -> float:
        return median((*_TOLERANCES, 3 * (self.noise or 0)))

    @property
    def _seconds(self) -> list[float]:
        return [reading["seconds"] for reading in self._log["readings"]]

    def run(self, jobs: Sequence[Job]) -> None:
        self._between_readings([job for job in jobs if not job.done], redo=False)
        for _ in range(_MAX_REDOS):
            drifted = self._drifted(jobs)
            if not drifted or not self._settles():
                break
            self._between_readings(drifted, redo=True)
        if self._drifted(jobs):
            self._warn(
                f"{DRIFT_WARNING} {self._host.model.name} were taken while the machine was busy, or its "
                f"speed was off by over {self._tolerance:.0%}. Repeat the command to redo them."
            )

    def _between_readings(self, jobs: Sequence[Job], redo: bool) -> None:
        if not jobs:
            return
        before, ran = self._read(), []
        for job in jobs:
            job.run(redo)
            ran.append(job.name)
            if job is jobs[-1] or time.monotonic() > self._next_reading:
                after = self._read()
                self._log["jobs"] |= dict.fromkeys(ran, (before, after))
                self._folder.save_json(_FILE, self._saved)
                before, ran = after, []

    def _read(self) -> int | None:
        """Take a reading and return its number; None if the engine cannot even run the reference."""
        try:
            self._host.start(self._settings)
            self._log["reference_tokens"] = self._log["reference_tokens"] or self._reference_tokens()
            # The median also discards a slow first feed, after a load or a pause.
            seconds = median(self._feed(self._log["reference_tokens"]) for _ in range(_FEEDS_PER_READING))
        except EngineStopped:
            return None
        disturbances = self._monitor.sample()
        for warning in disturbances.values():
            self._warn(warning)
        self._log["readings"].append({"seconds": seconds, "disturbances": sorted(disturbances)})
        self._next_reading = time.monotonic() + _WORK_PER_REFERENCE * _FEEDS_PER_READING * seconds
        return len(self._log["readings"]) - 1

    def _reference_tokens(self) -> int:
        size_tokens = min(8, len(self._text))
        self._feed(size_tokens)
        while 2 * size_tokens <= len(self._text) and self._feed(size_tokens) < _REFERENCE_SECONDS:
            size_tokens *= 2
        return size_tokens

    def _feed(self, size_tokens: int) -> float:
        return self._host.run((Clear(), Feed(self._text[:size_tokens], 0)))

    def _drifted(self, jobs: Sequence[Job]) -> list[Job]:
        off_speed, spoiled = self._bad_readings()
        bad_ends = off_speed | spoiled
        spans = ((job, *self._log["jobs"].get(job.name, (None, None))) for job in jobs)
        return [job for job, before, after in spans if before in off_speed or after in bad_ends]

    def _settles(self) -> bool:
        """Redoing is pointless until the machine is back to its usual speed."""
        for pause_seconds in _PAUSES_SECONDS:
            time.sleep(pause_seconds)
            number = self._read()
            if all(number not in bad for bad in self._bad_readings()):
                return True
        return False

    def _bad_readings(self) -> tuple[set[int], set[int]]:
        """Those away from the usual speed, and those that end a time of other load or swapping."""
        readings, seconds, tolerance = self._log["readings"], self._seconds, self._tolerance
        spoiled = {n for n, reading in enumerate(readings) if _SPOILERS.intersection(reading["disturbances"])}
        usual_seconds = median_low(
            [value for n, value in enumerate(seconds) if n not in spoiled] or seconds or [1]
        )
        return {n for n, value in enumerate(seconds) if abs(value / usual_seconds - 1) > tolerance}, spoiled
