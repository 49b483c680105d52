"""The rows of a comparison: a model on a machine, with the run that timed it and the one that scored it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from harness.context.condition import Condition
from harness.experiment.asking import COST_AXES
from harness.report.accuracy import Accuracy, Arm, accuracies
from harness.report.labels import listed, machine_label
from harness.report.model import ModelResults
from harness.results.rows import ConditionValues

_ENGINE_AXES = ("kv_bits", "prefill_step_tokens")


@dataclass(frozen=True, eq=False)
class Timed:
    """A model's baseline, with the cache kept and with nothing cached."""

    model: ModelResults

    @cached_property
    def _by_cache(self) -> dict[int | str, str]:
        first = self.model.first_condition
        fixed = baseline_axes(self.model).get("cache", "fresh")
        return {
            condition.get("cache", fixed): name
            for name, condition in self.model.conditions.items()
            if condition | {"cache": ""} == first | {"cache": ""}
        }

    @property
    def kept_state(self) -> str | None:
        return next((state for state in ("fresh", "warm") if state in self._by_cache), None)

    @property
    def kept(self) -> str | None:
        """A condition's id, as are the next two."""
        return self._by_cache.get(self.kept_state or "")

    @property
    def cold(self) -> str | None:
        return self._by_cache.get("cold")

    @property
    def main(self) -> str | None:
        return self.kept or self.cold

    def rows(self, *conditions: str | None) -> pd.DataFrame:
        rows = self.model.run.requests
        return rows[rows["condition_id"].isin(conditions)]

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Those of the baseline's profile. Other engine settings have their own."""
        checks, first = self.model.run.checks, self.model.first_condition
        alike = [
            all(each.get(axis) == first.get(axis) for axis in _ENGINE_AXES) for each in checks["condition"]
        ]
        return checks.loc[alike]


@dataclass(frozen=True, eq=False)
class Scored:
    """A model's tool choices under its baseline."""

    model: ModelResults
    accuracy: Accuracy
    arm: Arm

    @cached_property
    def scores(self) -> dict[str, tuple[float, str]]:
        """Each decision's score and cluster."""
        rows = self.arm.scored
        return dict(zip(rows.index, zip(rows["score"], rows["cluster"], strict=True), strict=True))


@dataclass(frozen=True, eq=False)
class Entry:
    label: str
    models: dict[int, ModelResults]
    """By the run's number, from 1. The first is the timed one, if times and choices come from two runs."""
    timed: Timed | None
    scored: Scored | None

    @property
    def model(self) -> ModelResults:
        return self.models[self.run_number]

    @property
    def run_number(self) -> int:
        return next(iter(self.models))

    @property
    def machine(self) -> str:
        return "a server's unrecorded machine" if self.model.remote else machine_label(self.model.run.info)


def baseline_axes(model: ModelResults) -> ConditionValues:
    """Those not at their defaults. A run that did not note them has them in its scenario, as typed."""
    typed = (model.scenario.get("fixed") or {}) | model.first_condition
    fields = Condition.model_fields
    changed = {
        axis: value for axis, value in typed.items() if axis in fields and value != fields[axis].default
    }
    return dict(model.info.get("baseline", changed))


def prompt_settings(model: ModelResults) -> ConditionValues:
    """All that the scenario sets which can change an answer."""
    axes = {axis: value for axis, value in baseline_axes(model).items() if axis not in COST_AXES}
    return axes | dict(model.scenario.get("template_variables") or {})


def names_of(entries: Iterable[Entry]) -> str:
    return listed([entry.label for entry in entries])


def find_entries(runs: Sequence[Sequence[ModelResults]]) -> list[Entry]:
    found = []
    for number, run in enumerate(runs, start=1):
        for model in run:
            timed = Timed(model) if model.timed or "cost" in model.measures else None
            found.append(Entry("", {number: model}, timed, _scored(model)))
    lenders = [entry for entry in found if entry.scored and not entry.timed]
    loans = {
        entry: next((lender for lender in lenders if _answers_alike(entry.model, lender.model)), None)
        for entry in found
        if entry.timed and not entry.scored
    }
    entries = [
        replace(entry, models=entry.models | lender.models, scored=lender.scored)
        if (lender := loans.get(entry))
        else entry
        for entry in found
        if (entry.timed or entry.scored) and entry not in loans.values()
    ]
    return [replace(entry, label=label) for entry, label in zip(entries, _labels(entries), strict=True)]


def _scored(model: ModelResults) -> Scored | None:
    first = model.first_condition
    for accuracy in accuracies(model):
        for arm in accuracy.arms:
            if arm.name == "main" and arm.condition.items() <= first.items() and arm.right:
                return Scored(model, accuracy, arm)
    return None


def _answers_alike(one: ModelResults, other: ModelResults) -> bool:
    """The same weights, which a name alone does not show, prompted in the same way."""
    ours, theirs = ([each.info.get(key) for key in ("sha256", "engine", "template")] for each in (one, other))
    return bool(ours[0]) and ours == theirs and prompt_settings(one) == prompt_settings(other)


def _labels(entries: Sequence[Entry]) -> list[str]:
    """Without the owner where that loses nothing, and with the run where a name comes twice."""
    names = [entry.model.name for entry in entries]
    short = {name: name.partition("/")[2] if name.count("/") == 1 else name for name in names}
    if len(set(short.values())) == len(short):
        names = [short[name] for name in names]
    counts = Counter(names)
    return [
        f"{name} (run {entry.run_number})" if counts[name] > 1 else name
        for name, entry in zip(names, entries, strict=True)
    ]
