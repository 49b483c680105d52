"""The reserve's trade-off: what a larger one costs, and the replies that a smaller one cuts off."""

import math

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from harness.report.labels import counted, varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.plots.sweep import Sweep, mark_gaps, set_x_axis

_AXIS = "reserve_tokens"
_COUNTED = style.marker(style.INK) | {"ls": "-"}
_OVER = style.marker(style.GREY, shape="s") | {"ls": "--", "markersize": 7.5}
_PANELS = {
    "Usable window (tokens)": {"usable_tokens": _COUNTED},
    "Compactions": {"compactions": _COUNTED},
    "Replies that would not fit": {"replies_over_reserve": _OVER, "replies_not_fitting": _COUNTED},
}


def draw(model: ModelResults) -> style.Plot | None:
    if _AXIS not in varied_axes([*model.conditions.values()]):
        return None
    sweep = Sweep.of(model, _AXIS)
    reserves = list(dict.fromkeys(condition[_AXIS] for condition in sweep.conditions.values()))
    cells = _comparable_cells(sweep)
    if cells["reserve"].nunique() < 2:
        return None
    by_reserve = cells.groupby("reserve")
    totals = by_reserve[["compactions", "replies_over_reserve", "replies_not_fitting"]].sum(min_count=1)
    totals["usable_tokens"] = by_reserve["usable_tokens"].min()

    figure = style.new_figure(5.6 if sweep.replays else 3.1)
    charts = list(figure.subplots(*((2, 2) if sweep.replays else (1, 3))).flat)
    legend: dict[str, Artist] = {}
    if sweep.replays:
        chart = charts.pop(2)
        label, legend = sweep.draw_costs([chart], [_AXIS])
        chart.set_ylabel(label)
    for chart, (label, looks) in zip(charts, _PANELS.items(), strict=True):
        places = dict(sorted(set_x_axis(chart, _AXIS, reserves).items(), key=lambda item: item[1]))
        for column, look in looks.items():
            counts = [totals[column].get(reserve, math.nan) for reserve in places]
            chart.plot(list(places.values()), counts, linewidth=1.3, clip_on=False, zorder=3, **look)
        mark_gaps(chart, [x for reserve, x in places.items() if reserve not in totals.index])
        _count_axis(chart, label)
    legend["replies longer than the reserve"] = style.key(**_OVER)

    loops = sorted(set(cells["reserve_tokens"][cells["outcome"] == "compaction_loop"]))
    caption = [
        f"Counts are sums over {counted(cells['session'].nunique(), 'session')}, in a window of "
        f"{cells['window_tokens'].max():,.0f} tokens.",
        "The usable window is what the largest preamble and the reserve leave.",
        "A reply would not fit if it is longer than what its prompt left of the window.",
        f"Compaction loops at a reserve of {' and '.join(f'{n:,.0f}' for n in loops)}." if loops else "",
        sweep.held_note(),
        *(sweep.cost_notes() if sweep.replays else []),
    ]
    return style.Plot(figure, "The reserve's trade-off", legend, caption)


def _comparable_cells(sweep: Sweep) -> pd.DataFrame:
    """One for each reserve and session, of the sessions that were planned at every reserve that has any."""
    cells = sweep.model.run.cells
    cells = cells[cells["condition_id"].isin(sweep.conditions) & cells["compactions"].notna()]
    reserves = [sweep.conditions[name][_AXIS] for name in cells["condition_id"]]
    cells = cells.assign(reserve=reserves).drop_duplicates(["reserve", "session"])
    return cells[cells.groupby("session")["reserve"].transform("size") == cells["reserve"].nunique()]


def _count_axis(chart: Axes, label: str) -> None:
    chart.set_ylim(0, max(1, chart.get_ylim()[1]) * 1.08)
    chart.set_ylabel(label)
    chart.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    chart.yaxis.set_major_formatter(style.THOUSANDS)
