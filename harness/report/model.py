"""One model's share of a run, which is what every table and plot is about."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pandas as pd

from harness.report.labels import unfinished_label
from harness.report.replay import Replay, replays_by_condition
from harness.results.folder import DRIFT_WARNING
from harness.results.frames import Run, condition_id
from harness.results.rows import ConditionValues
from harness.sessions.tasks import TASKS_NAME

_Found = TypeVar("_Found")
TEMPLATE_MARKS = {
    "builtin": "Built-in template, not the model's own.",
    "file": "Template from --chat-template, not the model's own.",
}


@dataclass(frozen=True, eq=False)
class ModelResults:
    name: str
    info: dict[str, Any]
    """This model's entry in run.json."""
    run: Run
    """With only this model's rows."""

    @cached_property
    def conditions(self) -> dict[str, ConditionValues]:
        """By id, in the plan's order. The first is the baseline."""
        planned = {condition_id(condition): condition for condition in self.info.get("conditions") or []}
        for frame in (self.run.cells, self.run.requests):
            seen = frame.drop_duplicates("condition_id")
            for name, condition in zip(seen["condition_id"], seen["condition"], strict=True):
                planned.setdefault(name, condition)
        return planned

    @cached_property
    def timed(self) -> bool:
        return bool(self.run.requests["prefill_seconds"].notna().any())

    @cached_property
    def replays(self) -> dict[str, Replay]:
        """By condition id, in the plan's order, for the conditions that completed a turn."""
        found = replays_by_condition(self.run.requests, self.timed)
        return {name: found[name] for name in self.conditions if name in found}

    @cached_property
    def memory_rows(self) -> pd.DataFrame:
        rows = self.run.requests
        return rows[(rows["outcome"] == "ok") & rows["peak_bytes"].notna()]

    @cached_property
    def session_turns(self) -> dict[str, int]:
        """How many turns each session has to replay."""
        limit = self.scenario.get("max_requests")
        turns = {
            session["name"]: min(session["requests"], limit or session["requests"])
            for session in self.run.info.get("sessions") or []
        }
        rows = self.run.requests
        for name, seen in rows[rows["kind"] == "turn"].groupby("session")["request"].nunique().items():
            turns[str(name)] = max(turns.get(str(name), 0), int(seen))
        return turns

    @cached_property
    def inferred_sessions(self) -> list[str]:
        names = [
            each["name"] for each in self.run.info.get("sessions") or [] if each.get("preamble_inferred")
        ]
        for frame in (self.run.cells, self.run.requests, self.run.choices, self.run.recalls):
            names += frame["session"][frame["preamble_inferred"].astype(bool)].unique().tolist()
        return list(dict.fromkeys(names))

    @property
    def template_mark(self) -> str | None:
        return TEMPLATE_MARKS.get(self.info.get("template", "model"))

    @property
    def scenario(self) -> dict[str, Any]:
        return self.run.info.get("scenario") or {}

    @property
    def measures(self) -> list[str]:
        return self.scenario.get("measure") or []

    @property
    def first_condition(self) -> ConditionValues:
        return next(iter(self.conditions.values()), {})

    @property
    def remote(self) -> bool:
        """A server on another host, whose machine is not the one recorded."""
        server = self.info.get("server")
        return bool(server and not server.get("local"))

    @property
    def drifted(self) -> bool:
        opening = f"{DRIFT_WARNING} {self.name} were "
        return any(warning.startswith(opening) for warning in self.run.info.get("warnings") or [])

    def marks(self) -> list[str]:
        """The caveats that travel with any plot of these results."""
        marks = [
            unfinished_label(self.run.info),
            "Inferred preamble, not the recorded one." if self.inferred_sessions else None,
            self.template_mark,
            "Some timings were taken while the machine was busy or off its speed." if self.drifted else None,
        ]
        return list(filter(None, marks))


def once_per_model(work: Callable[[ModelResults], _Found]) -> Callable[[ModelResults], _Found]:
    """Keeps the result for as long as the model lives, since several tables and plots ask for it."""
    kept: WeakKeyDictionary[ModelResults, _Found] = WeakKeyDictionary()

    @wraps(work)
    def cached(model: ModelResults) -> _Found:
        if model not in kept:
            kept[model] = work(model)
        return kept[model]

    return cached


def split_by_model(run: Run) -> list[ModelResults]:
    # The shipped tasks are decisions only, so their cells would pass for a session that was not replayed.
    cells = run.cells[(run.cells["session"] != TASKS_NAME) | (run.cells["outcome"] != "ok")]
    frames = (cells, run.requests, run.checks, run.choices, run.recalls)
    entries = {entry["name"]: entry for entry in run.info.get("models") or []}
    for name in pd.concat([frame["model"] for frame in frames]).unique():
        entries.setdefault(name, {})
    return [
        ModelResults(name, entry, Run(run.info, *(frame[frame["model"] == name] for frame in frames)))
        for name, entry in entries.items()
    ]
