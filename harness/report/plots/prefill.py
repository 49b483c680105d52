"""Prefill against each varied axis, by cache state."""

import math
from functools import reduce
from itertools import pairwise

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullLocator

from harness.report.cost import accuracy_note
from harness.report.labels import condition_label, counted, value_label, varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.replay import Replay
from harness.results.rows import ConditionValues
from harness.units import format_seconds

_SERIES = "cache"
_SHAPES = "osD^v<>Ph"
# Beyond this ratio a linear scale would flatten the warm lines under the cold one.
_LOG_RATIO = 8

Points = list[tuple[ConditionValues, Replay | None]]


def draw(model: ModelResults) -> style.Plot | None:
    if not model.replays:
        return None
    axes = [axis for axis in varied_axes([*model.conditions.values()]) if axis != _SERIES]
    anchor = model.conditions[next(iter(model.replays))]
    shown = {
        name: condition
        for name, condition in model.conditions.items()
        if sum(condition.get(axis) != anchor.get(axis) for axis in axes) <= 1
    }
    drawn = {name: model.replays[name] for name in shown if name in model.replays}
    common = reduce(lambda a, b: a.intersection(b), [replay.turns.index for replay in drawn.values()])
    if common.empty:
        return None
    drawn = {name: replay.only(common) for name, replay in drawn.items()}
    points = [(condition, drawn.get(name)) for name, condition in shown.items()]

    planned_turns = sum(model.session_turns.values())
    sample = f"{counted(len(common), 'turn')} of {counted(len(common.unique('session')), 'session')}"
    title = "Prefill for the whole replay"
    if len(common) < planned_turns:
        title = "Prefill for part of the replay"
        sample += f": only those, out of {planned_turns:,}, that every condition shown completed"
    repeats = sorted({len(replay.whole_repeats().columns) for replay in drawn.values()} - {0, 1})
    caption = [
        f"{sample}.",
        f"Whiskers are 95% intervals from {' or '.join(map(str, repeats))} repeats." if repeats else "",
        f"Axes not on a panel stay at {condition_label(anchor, axes)}." if len(axes) > 1 else "",
        f"No result for {counted(len(shown) - len(drawn), 'condition')}." if len(drawn) < len(shown) else "",
        accuracy_note(model) if model.timed else "Token counts only: nothing was timed.",
    ]
    unit = "seconds" if model.timed else "tokens"
    figure, legend = _panels(points, axes, anchor, unit) if axes else _bars(points, unit)
    return style.Plot(figure, title, legend, caption)


def _bars(points: Points, unit: str) -> tuple[Figure, dict[str, Artist]]:
    timed = unit == "seconds"
    conditions = [condition for condition, _ in points]
    figure, chart = style.bar_chart(conditions, varied_axes(conditions))
    legend: dict[str, Artist] = {}
    for row, (_, replay) in enumerate(points):
        if replay is None:
            chart.text(0, row, " no result", va="center")
            continue
        cost, load_seconds = replay.cost(), replay.turns["load_seconds"].sum()
        derived = "derived" in replay.sources()
        fill, hatch = ("white", "////") if derived else (style.SKY, None)
        chart.barh(row, cost.value, 0.7, facecolor=fill, edgecolor=style.SKY, hatch=hatch)
        label = format_seconds(cost.value) if timed else f"{cost.value:,.0f}"
        if timed:
            name = "prefill, derived" if derived else "prefill, measured"
            legend[name] = Patch(facecolor=fill, edgecolor=style.SKY, hatch=hatch)
        if load_seconds:
            chart.barh(row, load_seconds, 0.7, left=cost.value, color=style.ORANGE)
            legend["loading"] = Patch(color=style.ORANGE)
            label += f" + {format_seconds(load_seconds)}"
        whisker = cost.value * (cost.margin or 0)
        if whisker:
            chart.errorbar(cost.value, row, xerr=whisker, color=style.INK, linewidth=1)
        chart.text(cost.value + max(whisker, load_seconds), row, f"  {label}", va="center")
    chart.set_xlim(0, chart.get_xlim()[1] * 1.15)
    chart.set_xlabel(f"Prefill ({unit})")
    chart.xaxis.set_major_formatter(style.plain_numbers())
    return figure, legend


def _panels(
    points: Points, axes: list[str], anchor: ConditionValues, unit: str
) -> tuple[Figure, dict[str, Artist]]:
    columns = 2 if len(axes) == 4 else min(len(axes), 3)
    rows = math.ceil(len(axes) / columns)
    figure = style.new_figure(0.8 + 2.9 * rows)
    states = list(dict.fromkeys(condition.get(_SERIES) for condition, _ in points))
    looks = {
        state: (style.COLOURS[i % len(style.COLOURS)], _SHAPES[i % len(_SHAPES)])
        for i, state in enumerate(states)
    }
    charts: list[Axes] = []
    for number, axis in enumerate(axes):
        chart = figure.add_subplot(rows, columns, number + 1, sharey=charts[0] if charts else None)
        others = [other for other in axes if other != axis]
        _panel(chart, axis, [p for p in points if all(p[0].get(o) == anchor.get(o) for o in others)], looks)
        chart.tick_params(labelleft=number % columns == 0)
        charts.append(chart)

    replays = [replay for _, replay in points if replay]
    costs = [replay.turns["cost"].sum() for replay in replays]
    if 0 < min(costs) * _LOG_RATIO < max(costs):
        charts[0].set_yscale("log")
        charts[0].set_ylim(min(costs) / 1.6, max(costs) * 1.6)
        charts[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        charts[0].yaxis.set_minor_locator(NullLocator())
        unit += ", log scale"
    else:
        charts[0].set_ylim(0, charts[0].get_ylim()[1] * 1.05)
    charts[0].yaxis.set_major_formatter(style.plain_numbers())
    for chart in charts[::columns]:
        chart.set_ylabel(f"Prefill ({unit})")
    sources = {source for replay in replays for source in replay.sources()}

    legend: dict[str, Artist] = {
        f"{_SERIES} = {value_label(state)}": style.key(
            **style.marker(colour, sources == {"derived"}, shape) | {"ls": "-"}
        )
        for state, (colour, shape) in looks.items()
        if state is not None
    }
    legend |= style.source_legend(sources)
    return figure, legend


def _panel(chart: Axes, axis: str, points: Points, looks: dict[int | str | None, tuple[str, str]]) -> None:
    values = list(dict.fromkeys(condition.get(axis) for condition, _ in points))
    numbers = sorted(value for value in values if isinstance(value, int))
    numeric = len(numbers) == len(values)
    places = {value: value if numeric and isinstance(value, int) else i for i, value in enumerate(values)}
    span = (max(places.values()) - min(places.values())) or 1
    for number, (state, (colour, shape)) in enumerate(looks.items()):
        # Side by side, since cache states often cost the same and would hide each other.
        shift = (0.012 * span if numeric else 0.06) * (number - (len(looks) - 1) / 2)
        series = {places[c.get(axis)] + shift: replay for c, replay in points if c.get(_SERIES) == state}
        line = {}
        for x, replay in sorted(series.items()):
            line[x] = math.nan  # Breaks the line at a condition with no result.
            if replay:
                cost = replay.cost()
                line[x] = cost.value
                whisker = cost.value * cost.margin if cost.margin else None
                look = style.marker(colour, "derived" in replay.sources(), shape)
                chart.errorbar(x, cost.value, yerr=whisker, elinewidth=1, zorder=3, **look)
        if numeric:
            chart.plot(list(line), list(line.values()), color=colour, linewidth=1.3)

    margin = 0.07 * span if numeric else 0.5
    chart.set_xlim(min(places.values()) - margin, max(places.values()) + margin)
    chart.set_xlabel(style.short(axis))
    if numeric and any(high - low < span / 6 for low, high in pairwise(numbers)):
        chart.locator_params(axis="x", nbins=4, integer=True)
        chart.xaxis.set_major_formatter(style.THOUSANDS)
        return
    labels = [style.short(value_label(value), 20) for value in values]
    crowded = sum(map(len, labels)) > 28
    chart.set_xticks([*places.values()], labels, rotation=30 * crowded, ha="right" if crowded else "center")
