"""How the entries of a group differ on each count, and which of them nothing beats on all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Literal

from harness.report.comparison.entries import Entry, Scored
from harness.report.comparison.figures import EXCUSED_SHARE, Costs, group_costs
from harness.report.comparison.likeness import Facts
from harness.results.paired import difference

COUNTS = {
    "cold_seconds": "cold first token",
    "warm_seconds": "warm first token",
    "session_seconds": "session time",
    "peak_bytes": "memory",
    "max_window_tokens": "largest window",
    "accuracy": "tool choice",
}
SIZES = ("peak_bytes", "max_window_tokens")
MEMORY_TIE, PREDICTED_MLX_TIE = 0.05, 0.10
"""Sizes closer than this count as equal. It is about how far our predictions of peaks can be out."""
DRIFT_TIE = 0.10
"""A run accepts this much change in the machine's speed, so a smaller lead in time shows nothing."""

Mark = Literal["unbeaten", "beaten", "not judged"]


@dataclass(frozen=True)
class Lead:
    """How far one entry is ahead of another on a count, in that count's unit. Behind is negative."""

    value: float
    margin: float | None
    """None where there is no interval, so that the lead is untested."""
    detectable: float | None = None

    @property
    def sure(self) -> bool:
        return self.margin is not None and abs(self.value) > self.margin


class Group:
    """Entries that were put to the same test."""

    def __init__(self, entries: Sequence[Entry], facts: Facts) -> None:
        self.entries, self.facts = list(entries), facts
        self.costs: dict[Entry, Costs] = group_costs(entries)
        self.scored = _fair_samples(entries)
        """Without the entries that lost so many decisions that the rest are no fair sample."""
        self.values = {entry: self._values(entry) for entry in entries}
        """By count, where it is known."""
        self.counts = [count for count in COUNTS if any(count in known for known in self.values.values())]

    def _values(self, entry: Entry) -> dict[str, float]:
        costs, right = self.costs[entry], (scored := self.scored.get(entry)) and scored.arm.right
        values: dict[str, float | None] = {name: estimate.value for name, estimate in costs.times.items()}
        values["peak_bytes"] = costs.peak_bytes
        values["max_window_tokens"] = entry.timed.model.info.get("max_window_tokens") if entry.timed else None
        values["accuracy"] = right.value if right else None
        return {count: value for count in COUNTS if (value := values.get(count)) is not None}

    def interval(self, entry: Entry, name: str) -> tuple[float, float] | None:
        if name == "accuracy":
            return (
                scored.arm.right.interval if (scored := self.scored.get(entry)) and scored.arm.right else None
            )
        estimate = self.costs[entry].times.get(name)
        if estimate is None or estimate.margin is None:
            return None
        low, high = (estimate.value * (1 + sign * estimate.margin) for sign in (-1, 1))
        return max(0, low), min(high, 1) if name == "prefill_share" else high

    @cached_property
    def leads(self) -> dict[tuple[Entry, Entry], dict[str, Lead]]:
        """Of the first of each pair over the second, on the counts that are known for both."""
        return {
            (one, other): {
                count: lead
                for count in self.values[one]
                if count in self.values[other] and (lead := self._lead(count, one, other))
            }
            for one, other in permutations(self.entries, 2)
        }

    def _lead(self, count: str, one: Entry, other: Entry) -> Lead | None:
        if count == "accuracy":
            return _paired_lead(one.scored, other.scored) if one.scored and other.scored else None
        ours, theirs = self.values[one][count], self.values[other][count]
        if count == "max_window_tokens":
            apart = not self.unequal_budgets and abs(ours - theirs) > MEMORY_TIE * max(ours, theirs)
            return Lead((ours - theirs) * apart, 0)
        if self.costs[one].clock != self.costs[other].clock:
            return Lead(theirs - ours, None)
        if count == "peak_bytes":
            sources = {(entry.model.info.get("engine"), self.costs[entry].memory) for entry in (one, other)}
            tie = PREDICTED_MLX_TIE if ("mlx", "derived") in sources else MEMORY_TIE
            return Lead((theirs - ours) * (abs(theirs - ours) > tie * max(ours, theirs)), 0)
        our_margin, their_margin = (self.costs[entry].times[count].margin for entry in (one, other))
        if our_margin is None or their_margin is None or one.model.drifted or other.model.drifted:
            return Lead(theirs - ours, None)
        margin = math.hypot(ours * our_margin, theirs * their_margin)
        return Lead(theirs - ours, max(margin, DRIFT_TIE * max(ours, theirs)))

    @cached_property
    def unequal_budgets(self) -> list[int]:
        """Empty unless they differ enough to matter. Available memory is read anew for each model."""
        budgets = [size for e in self.entries if e.timed and (size := e.model.info.get("budget_bytes"))]
        return budgets if budgets and min(budgets) < (1 - MEMORY_TIE) * max(budgets) else []

    def lacks(self, entry: Entry) -> list[str]:
        """The counts that are known for others, or that its run failed to measure."""
        wanted = {*self.counts, "session_seconds"} if self.costs[entry].gap else self.counts
        return [count for count in COUNTS if count in wanted and count not in self.values[entry]]

    def beaten_by(self, entry: Entry) -> list[Entry]:
        """Those that are behind on no count, not even within noise, and surely ahead on one."""
        return [
            other
            for other in self.entries
            if other is not entry
            and not self.lacks(other)
            and len(leads := self.leads[other, entry].values()) == len(self.counts)
            and all(lead.value >= 0 for lead in leads)
            and any(lead.sure for lead in leads)
        ]

    def mark(self, entry: Entry) -> Mark:
        if self.lacks(entry) or sum(not self.lacks(each) for each in self.entries) < 2 or not self.counts:
            return "not judged"
        return "beaten" if self.beaten_by(entry) else "unbeaten"

    def best(self, count: str) -> Entry:
        """Samples of decisions can differ, so one that surely loses on those in common is passed over."""

        def rank(entry: Entry) -> tuple[bool, float]:
            leads = (self.leads[entry, other].get(count) for other in self.entries if other is not entry)
            sign = -1 if count in ("accuracy", "max_window_tokens") else 1
            surely_behind = any(lead and lead.sure and lead.value < 0 for lead in leads)
            return surely_behind, sign * self.values[entry][count]

        return min((entry for entry in self.entries if count in self.values[entry]), key=rank)


def _fair_samples(entries: Sequence[Entry]) -> dict[Entry, Scored]:
    every = {entry: entry.scored for entry in entries if entry.scored}
    reached = {decision for scored in every.values() for decision in scored.scores}

    def wanted(scored: Scored) -> set[str]:
        # A finished run may have drawn a smaller sample. An unfinished one stopped in prompt order.
        finished = scored.model.run.info.get("status") == "complete"
        return reached & set(scored.arm.rows["decision"]) if finished else reached

    return {
        e: each for e, each in every.items() if len(each.scores) >= (1 - EXCUSED_SHARE) * len(wanted(each))
    }


def _paired_lead(one: Scored, other: Scored) -> Lead | None:
    ours, theirs = one.scores, other.scores
    if not (both := [decision for decision in ours if decision in theirs]):
        return None
    found = difference([ours[d][0] - theirs[d][0] for d in both], [ours[d][1] for d in both])
    return Lead(found.value, found.margin, found.detectable)
