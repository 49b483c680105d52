"""Models and quants side by side, across runs, engines and machines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from harness.report.comparison.entries import Entry, find_entries
from harness.report.comparison.figures import TIMES
from harness.report.comparison.likeness import comparable_groups
from harness.report.comparison.standing import Group
from harness.report.model import ModelResults

_TEXTS = ("model", "engine", "machine", "mark", "timing", "memory", "choice_mode")
_INTEGERS = ("run", "group", "turns", "peak_bytes", "headroom_bytes", "max_window_tokens", "decisions")
_FRACTIONS = tuple(name + end for name in (*TIMES, "accuracy") for end in ("", "_low", "_high"))


@dataclass(frozen=True)
class Comparison:
    groups: list[Group]
    """Entries are compared only within a group."""

    @property
    def entries(self) -> list[Entry]:
        return [entry for group in self.groups for entry in group.entries]

    def frame(self) -> pd.DataFrame:
        """A row for each entry, with NA for unknown."""
        rows = [
            _row(group, entry) | {"group": number}
            for number, group in enumerate(self.groups, start=1)
            for entry in group.entries
        ]
        types = dict.fromkeys(_TEXTS, "string") | dict.fromkeys(_INTEGERS, "Int64")
        types |= dict.fromkeys(_FRACTIONS, "Float64")
        return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)


def compare(runs: Sequence[Sequence[ModelResults]]) -> Comparison:
    return Comparison([Group(*group) for group in comparable_groups(find_entries(runs))])


def _row(group: Group, entry: Entry) -> dict[str, Any]:
    costs, scored = group.costs[entry], group.scored.get(entry)
    row: dict[str, Any] = group.values[entry] | {
        "model": entry.model.name,
        "engine": entry.model.info.get("engine"),
        "machine": entry.machine,
        "mark": group.mark(entry),
        "timing": costs.timing,
        "memory": costs.memory,
        "choice_mode": scored and scored.accuracy.mode,
        "run": entry.run_number,
        "turns": len(costs.turns) or None,
        "peak_bytes": costs.peak_bytes and round(costs.peak_bytes),
        "headroom_bytes": costs.headroom_bytes and round(costs.headroom_bytes),
        "decisions": scored and len(scored.scores),
    }
    row |= {name: estimate.value for name, estimate in costs.times.items()}
    for name in (*TIMES, "accuracy"):
        row[f"{name}_low"], row[f"{name}_high"] = group.interval(entry, name) or (None, None)
    return row
