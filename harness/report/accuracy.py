"""Choice rows as scores by condition, and the paired comparisons between them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import pandas as pd

from harness.context.condition import Condition
from harness.experiment.decisions import control_of
from harness.report.model import ModelResults, once_per_model
from harness.results.paired import Difference, Rate, difference, rate
from harness.results.rows import RIGHT, UNSCORED, ChoiceMode, ChoiceOutcome, ConditionValues

SCORED: list[str] = [outcome for outcome in get_args(ChoiceOutcome) if outcome not in UNSCORED]
MIN_BASELINE = 0.25


@dataclass(frozen=True, eq=False)
class Arm:
    """One condition, or its control, in one mode."""

    condition: ConditionValues
    name: str
    rows: pd.DataFrame

    @cached_property
    def scored(self) -> pd.DataFrame:
        """By decision, with a `score` from 0 to 1 and the `cluster` that it is not independent of."""
        rows = self.rows[self.rows["outcome"].isin(SCORED)]
        scores = [
            float(outcome in RIGHT) if shares is None else sum(shares.get(name, 0.0) for name in RIGHT)
            for outcome, shares in zip(rows["outcome"], rows["probabilities"], strict=True)
        ]
        clusters = rows["decision"].where(rows["labelled"].astype(bool), rows["session"])
        return rows.assign(score=scores, cluster=clusters).set_index("decision")

    @cached_property
    def right(self) -> Rate | None:
        return (
            None
            if self.scored.empty
            else rate(self.scored["score"].tolist(), self.scored["cluster"].tolist())
        )

    @cached_property
    def outcomes(self) -> dict[str, float]:
        """Counts of scored decisions, which probability mode shares out among the outcomes."""
        totals: dict[str, float] = {}
        for outcome, shares in zip(self.scored["outcome"], self.scored["probabilities"], strict=True):
            for name, share in (shares or {outcome: 1}).items():
                totals[name] = totals.get(name, 0) + share
        return totals


@dataclass(frozen=True)
class Comparison:
    arm: Arm
    against: str
    """`baseline` or `control`; with `fill_tokens`, also `less full` or `relevant`."""
    difference: Difference
    added_tokens: float
    """The mean change in the prompt's size."""


@dataclass(frozen=True)
class Accuracy:
    """One model's choices in one mode. Its comparisons are one family."""

    mode: ChoiceMode
    arms: list[Arm]
    """In the plan's order, each control after its condition."""
    uncontrolled: list[Arm]
    """Those that add twins, and whose control has no row."""

    @property
    def labelled(self) -> bool:
        return bool(self.arms[0].rows["labelled"].astype(bool).all())

    @property
    def labels(self) -> list[ConditionValues]:
        """For each arm, with the same axes in the same order."""
        unset: ConditionValues = {axis: "-" for arm in self.arms for axis in arm.condition}
        return [unset | arm.condition | {"arm": arm.name} for arm in self.arms]

    @cached_property
    def baseline(self) -> Arm | None:
        """The first condition that could be scored, unless it lost over half the sessions of a later one."""
        counts = {arm: arm.scored["cluster"].nunique() for arm in self.arms if arm.name == "main"}
        return next(
            (arm for arm, count in counts.items() if count and 2 * count >= max(counts.values())), None
        )

    def control_of(self, arm: Arm) -> Arm | None:
        return next((a for a in self.arms if a.condition == arm.condition and a.name != "main"), None)

    def _references(self, arm: Arm) -> dict[str, Arm | None]:
        """What an arm is compared with, by name."""
        if not isinstance(fill_tokens := arm.condition.get("fill_tokens"), int):
            return {"baseline": self.baseline, "control": self.control_of(arm)}
        # A cliff is a fall between neighbours, and noise is what relevant filler of that size does not do.
        main = {frozenset(other.condition.items()): other for other in self.arms if other.name == "main"}
        sizes = [
            size
            for a in self.arms
            if isinstance(size := a.condition.get("fill_tokens"), int) and size < fill_tokens
        ]
        changes: dict[str, ConditionValues] = {
            "less full": {"fill_tokens": max(sizes, default=0)},
            "relevant": {"fill_kind": "relevant"},
        }
        near = {name: main.get(frozenset((arm.condition | c).items())) for name, c in changes.items()}
        return {"baseline": self.baseline, "control": self.control_of(arm)} | {
            name: other for name, other in near.items() if other is not self.baseline
        }

    @cached_property
    def comparisons(self) -> list[Comparison]:
        pairs = [
            (arm, against, other.scored.reindex(both), arm.scored.reindex(both))
            for arm in self.arms
            if arm.name == "main"
            for against, other in self._references(arm).items()
            if other and other is not arm and len(both := arm.scored.index.intersection(other.scored.index))
        ]
        return [
            Comparison(
                arm,
                against,
                difference(
                    (after["score"] - before["score"]).tolist(), after["cluster"].tolist(), len(pairs)
                ),
                float((after["prompt_tokens"] - before["prompt_tokens"]).mean()),
            )
            for arm, against, before, after in pairs
        ]

    @cached_property
    def constant_guess(self) -> float:
        """The baseline score of the best single answer, given whatever is asked."""
        expected = self.baseline.scored["expected"] if self.baseline else pd.Series([[]])
        return max(Counter(name for names in expected for name in names or [""]).values()) / len(expected)

    @property
    def too_weak(self) -> bool:
        """A model that is not surely choosing by the task has nothing for a change to harm."""
        right = self.baseline and self.baseline.right
        if not isinstance(right, Rate):
            return False
        return (right.interval or (right.value,))[0] <= self.constant_guess or right.value < MIN_BASELINE


@once_per_model
def accuracies(model: ModelResults) -> list[Accuracy]:
    """Free generation first, since it is the headline."""
    planned, choices = list(model.conditions.values()), model.run.choices

    def rank(arm: Arm) -> tuple[int, bool]:
        # A choice's condition holds only some of the plan's axes.
        places = (i for i, each in enumerate(planned) if arm.condition.items() <= each.items())
        return next(places, len(planned)), arm.name != "main"

    found = []
    for mode in get_args(ChoiceMode):
        groups = choices[choices["mode"] == mode].groupby(["condition_id", "arm"], sort=False)
        if arms := [Arm(rows["condition"].iloc[0], str(name), rows) for (_, name), rows in groups]:
            arms.sort(key=rank)
            controlled = [arm.condition for arm in arms if arm.name != "main"]
            alone = [a for a in arms if _adds_twins(a.condition, model) and a.condition not in controlled]
            found.append(Accuracy(mode, arms, alone))
    return found


def _adds_twins(condition: ConditionValues, model: ModelResults) -> bool:
    scenario = model.scenario
    variant = (scenario.get("variants") or {}).get(condition.get("variant"), {})
    axes = (scenario.get("fixed") or {}) | variant | condition
    return control_of(Condition.model_construct(**axes)) is not None
