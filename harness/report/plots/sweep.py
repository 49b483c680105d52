"""One axis at a time: the conditions along it, with the others held at the first that has results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import get_args

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from harness.context.condition import CacheState
from harness.report.cost import accuracy_note
from harness.report.labels import counted, value_label, varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.plots.words import axis_title, phrase
from harness.report.replay import Replay
from harness.results.rows import ConditionValues

SERIES = "cache"
_STATES = list(dict.fromkeys(("warm", "cold", *get_args(CacheState))))
_SHAPES = "osD^v<>Ph"

Value = int | str | None


@dataclass(frozen=True)
class Sweep:
    model: ModelResults
    anchor: ConditionValues
    """The value at which each varied axis but the cache is held."""
    conditions: dict[str, ConditionValues]
    """Those shown, by id."""
    replays: dict[str, Replay]
    """Over the turns that all of them completed. Empty if there are none."""

    @classmethod
    def of(cls, model: ModelResults, only_axis: str | None = None) -> "Sweep":
        planned = list(model.conditions.values())
        axes = [axis for axis in varied_axes(planned) if axis != SERIES]
        # A condition lacks an axis that has no effect on it, so it stands for that axis's first value.
        first = {axis: next(each[axis] for each in planned if axis in each) for axis in axes}
        whole = {name: first | condition for name, condition in model.conditions.items()}
        anchor = {axis: whole[next(iter(model.replays or whole))][axis] for axis in axes}
        moves = [set(), *({axis} for axis in axes if only_axis in (None, axis))]
        shown = {name: c for name, c in whole.items() if {a for a in axes if c[a] != anchor[a]} in moves}
        done = {name: model.replays[name] for name in shown if name in model.replays}
        turns = [replay.turns.index for replay in done.values()]
        if not turns or (common := reduce(lambda a, b: a.intersection(b), turns)).empty:
            return cls(model, anchor, shown, {})
        return cls(model, anchor, shown, {name: replay.only(common) for name, replay in done.items()})

    @property
    def axes(self) -> list[str]:
        return [axis for axis in varied_axes([*self.conditions.values()]) if axis != SERIES]

    @property
    def unit(self) -> str:
        return "seconds" if self.model.timed else "tokens"

    @property
    def partial(self) -> bool:
        return len(next(iter(self.replays.values())).turns) < sum(self.model.session_turns.values())

    def along(self, axis: str) -> dict[str, ConditionValues]:
        held = self.anchor.items() - {(axis, self.anchor[axis])}
        return {name: condition for name, condition in self.conditions.items() if held <= condition.items()}

    def held_note(self) -> str:
        held = [axis for axis in self.anchor if [axis] != self.axes]
        return f"Unless on an axis: {phrase(self.anchor, held)}." if held else ""

    def cost_notes(self) -> list[str]:
        turns = next(iter(self.replays.values())).turns.index
        sessions = counted(len(turns.unique("session")), "session")
        sample = f"Prefill is for {counted(len(turns), 'turn')} of {sessions}"
        if self.partial:
            planned = sum(self.model.session_turns.values())
            sample += f": only those, out of {planned:,}, that every condition shown completed"
        repeats = sorted({len(replay.whole_repeats().columns) for replay in self.replays.values()} - {0, 1})
        missing = len(self.conditions) - len(self.replays)
        return [
            f"{sample}.",
            f"Whiskers are 95% intervals from {' or '.join(map(str, repeats))} repeats." if repeats else "",
            f"No result for {counted(missing, 'condition')}." if missing else "",
            accuracy_note(self.model) if self.model.timed else "Token counts only: nothing was timed.",
        ]

    def draw_costs(self, charts: Sequence[Axes], axes: Sequence[str]) -> tuple[str, dict[str, Artist]]:
        """A line for each cache state, on charts that share their y axis. Returns its label and a legend."""
        states = list(dict.fromkeys(condition.get(SERIES) for condition in self.conditions.values()))
        for chart, axis in zip(charts, axes, strict=True):
            self._draw_lines(chart, axis, states)
        costs, unit = [replay.turns["cost"].sum() for replay in self.replays.values()], self.unit
        if style.set_log_scale(charts[0], "y", costs):
            unit += ", log scale"
        else:
            charts[0].set_ylim(0, charts[0].get_ylim()[1] * 1.08)
        charts[0].yaxis.set_major_formatter(style.plain_numbers())
        sources = {source for replay in self.replays.values() for source in replay.sources()}
        legend: dict[str, Artist] = {}
        for state in filter(None, states):
            colour, shape = _look(state)
            look = style.marker(colour, sources == {"derived"}, shape) | {"ls": "-"}
            legend[phrase({SERIES: state}, [SERIES])] = style.key(**look)
        return f"Prefill ({unit})", legend | style.source_legend(sources)

    def _draw_lines(self, chart: Axes, axis: str, states: list[Value]) -> None:
        conditions = self.along(axis)
        values = list(dict.fromkeys(condition[axis] for condition in conditions.values()))
        places = set_x_axis(chart, axis, values)
        numeric = all(isinstance(value, int) for value in values)
        step = 0.01 * (max(places.values()) - min(places.values())) if numeric else 0.08
        for number, state in enumerate(states):
            colour, shape = _look(state)
            # Side by side, since cache states often cost the same and would hide each other.
            shift = step * (number - (len(states) - 1) / 2)
            names = {places[c[axis]] + shift: n for n, c in conditions.items() if c.get(SERIES) == state}
            line = dict.fromkeys(sorted(names), math.nan)  # NaN breaks the line where there is no result.
            for x in line:
                if replay := self.replays.get(names[x]):
                    cost = replay.cost()
                    line[x] = cost.value
                    whisker = cost.value * cost.margin if cost.margin else None
                    look = style.marker(colour, "derived" in replay.sources(), shape)
                    chart.errorbar(x, cost.value, yerr=whisker, elinewidth=1, zorder=3, **look)
            if numeric:
                chart.plot(list(line), list(line.values()), color=colour, linewidth=1.3)
        done = {conditions[name][axis] for name in conditions if name in self.replays}
        mark_gaps(chart, [x for value, x in places.items() if value not in done])


def _look(state: Value) -> tuple[str, str]:
    """A cache state looks the same in every plot."""
    number = _STATES.index(state) if isinstance(state, str) and state in _STATES else None
    if number is None:
        return (style.BLUE, "o") if state is None else (style.INK, "X")
    return style.COLOURS[number], _SHAPES[number]


def set_x_axis(chart: Axes, axis: str, values: Sequence[int | str]) -> dict[int | str, float]:
    """Returns where each value lies: numbers to scale, and anything else evenly."""
    numbers = sorted(value for value in values if isinstance(value, int))
    numeric = len(numbers) == len(values)
    places = {value: float(value if numeric else i) for i, value in enumerate(values)}
    low, high = min(places.values()), max(places.values())
    margin = 0.07 * (high - low or 1) if numeric else 0.5
    chart.set_xlim(low - margin, high + margin)
    chart.set_xlabel(style.short(axis_title(axis)))
    if numeric and any(b - a < (high - low) / 6 for a, b in pairwise(numbers)):
        chart.locator_params(axis="x", nbins=5, integer=True)
        chart.xaxis.set_major_formatter(style.THOUSANDS)
    else:
        labels = [style.short(value_label(value), 20) for value in values]
        tilted = sum(map(len, labels)) > 28
        chart.set_xticks([*places.values()], labels, rotation=30 * tilted, ha="right" if tilted else "center")
    return places


def mark_gaps(chart: Axes, places: Sequence[float]) -> None:
    for x in places:
        chart.text(x, 0.5, "no result", transform=chart.get_xaxis_transform(), rotation=90, **style.GAP)
