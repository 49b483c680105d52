"""The rows of a comparison: a model on a machine, with the run that timed it and the one that scored it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from harness.report.accuracy import Accuracy, Arm, accuracies
from harness.report.labels import machine_label
from harness.report.model import ModelResults
from harness.results.rows import ConditionValues


@dataclass(frozen=True, eq=False)
class Timed:
    """A model's baseline, with the cache kept and with nothing cached."""

    model: ModelResults

    @cached_property
    def _by_cache(self) -> dict[int | str, str]:
        first = next(iter(self.model.conditions.values()), {})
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
    def remote(self) -> bool:
        server = self.model.info.get("server")
        return bool(server and not server.get("local"))

    @property
    def machine(self) -> str:
        return "a server's unrecorded machine" if self.remote else machine_label(self.model.run.info)


def baseline_axes(model: ModelResults) -> ConditionValues:
    """The axes that the baseline sets. A run that did not note them has them in its scenario, as typed."""
    typed = (model.run.info.get("scenario") or {}).get("fixed") or {}
    first = next(iter(model.conditions.values()), {})
    axes: ConditionValues = model.info.get("baseline", typed | first)
    return {axis: value for axis, value in axes.items() if axis != "variant"}


def find_entries(runs: Sequence[Sequence[ModelResults]]) -> list[Entry]:
    entries: list[Entry] = []
    for number, model in ((number, model) for number, run in enumerate(runs, start=1) for model in run):
        measure = (model.run.info.get("scenario") or {}).get("measure") or []
        timed = Timed(model) if model.timed or "cost" in measure else None
        new = Entry("", {number: model}, timed, _scored(model))
        if not (new.timed or new.scored):
            continue
        place = next((i for i, old in enumerate(entries) if _complete_each_other(old, new)), None)
        if place is None:
            entries.append(new)
        else:
            first, second = (new, entries[place]) if timed else (entries[place], new)
            entries[place] = Entry("", first.models | second.models, first.timed, second.scored)
    return [replace(entry, label=label) for entry, label in zip(entries, _labels(entries), strict=True)]


def _scored(model: ModelResults) -> Scored | None:
    first = next(iter(model.conditions.values()), {})
    for accuracy in accuracies(model):
        for arm in accuracy.arms:
            if arm.name == "main" and arm.condition.items() <= first.items() and arm.right:
                return Scored(model, accuracy, arm)
    return None


def _complete_each_other(one: Entry, other: Entry) -> bool:
    """The same weights, timed by one and scored by the other. A name alone does not show that."""
    if (one.timed and other.timed) or (one.scored and other.scored) or one.run_number == other.run_number:
        return False
    ours, theirs = ([entry.model.info.get(key) for key in ("sha256", "engine")] for entry in (one, other))
    kv_bits = {baseline_axes(entry.model).get("kv_bits", 16) for entry in (one, other)}
    return bool(ours[0]) and ours == theirs and len(kv_bits) == 1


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
