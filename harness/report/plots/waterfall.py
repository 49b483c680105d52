"""Savings that add up, as steps from a total before to a total after."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.report.plots import style


@dataclass(frozen=True)
class Fall:
    """One panel. The lists have an entry for each step."""

    axis_label: str
    colour: str
    before_tokens: int
    saved_tokens: list[int]
    remarks: list[str]


def draw_falls(steps: Sequence[str], falls: Sequence[Fall]) -> Figure:
    figure, charts = style.row_charts(["as it is", *steps, "with every cut"], len(falls), row_inches=0.4)
    for chart, fall in zip(charts, falls, strict=True):
        _draw(chart, fall)
    return figure


def _draw(chart: Axes, fall: Fall) -> None:
    before = fall.before_tokens
    levels = list(accumulate(fall.saved_tokens, lambda left, saved: left - saved, initial=before))
    after, last = levels[-1], len(levels)
    chart.barh([0, last], [before, after], 0.7, color=style.GREY)
    chart.barh(range(1, last), fall.saved_tokens, 0.7, left=levels[1:], color=fall.colour)
    chart.vlines(levels, [n + 0.35 for n in range(last)], [n + 0.65 for n in range(last)], style.INK, lw=0.8)
    chart.text(before, 0, f" {before:,}", va="center")
    change = f" ({after / before - 1:+.0%})" if after < before else ""
    chart.text(max(after, 0), last, f" {after:,}{change}", va="center")
    for row, (saved, remark) in enumerate(zip(fall.saved_tokens, fall.remarks, strict=True), start=1):
        if not saved:
            chart.vlines(levels[row], row - 0.35, row + 0.35, style.INK, lw=0.8)
        label = "\n".join(filter(None, [f"{-saved:+,}" if saved else "none", remark]))
        # On the side that has more room.
        leftward = levels[row] > 1.3 * before - levels[row - 1]
        place, side = (levels[row], -1) if leftward else (levels[row - 1], 1)
        chart.annotate(
            label,
            (place, row),
            (4 * side, 0),
            textcoords="offset points",
            ha="right" if leftward else "left",
            va="center",
        )
    style.token_axis(chart, 1.35 * before, fall.axis_label)
    chart.locator_params(axis="x", nbins=4)
    chart.grid(False)
