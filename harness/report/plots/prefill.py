"""Prefill against each varied axis, by cache state."""

import math

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from harness.report.durations import seconds_format
from harness.report.labels import varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.plots.sweep import Sweep
from harness.units import format_seconds


def draw(model: ModelResults) -> style.Plot | None:
    if len(model.replays) < 2:
        return None
    sweep = Sweep.of(model)
    # The reserve's own plot has this panel.
    if len(sweep.replays) < 2 or sweep.axes == ["reserve_tokens"]:
        return None
    values = [each[axis] for each in sweep.conditions.values() for axis in sweep.axes]
    as_bars = len(sweep.axes) <= 1 and not any(isinstance(value, int) for value in values)
    figure, legend = _bars(sweep) if as_bars else _panels(sweep)
    title = f"Prefill for {'part of the' if sweep.partial else 'the whole'} replay"
    cut = style.shown_bars_note(len(sweep.conditions)) if as_bars else ""
    return style.Plot(figure, title, legend, [sweep.held_note(), *sweep.cost_notes(), cut])


def _bars(sweep: Sweep) -> tuple[Figure, dict[str, Artist]]:
    timed, names = sweep.model.timed, list(sweep.conditions)[: style.MAX_BARS]
    conditions = [sweep.conditions[name] for name in names]
    figure, chart = style.bar_chart(conditions, varied_axes(conditions))
    costs = {name: replay.cost() for name, replay in sweep.replays.items()}
    written = seconds_format([cost.value for cost in costs.values()]) if timed else "{:,.0f}".format
    legend: dict[str, Artist] = {}
    for row, name in enumerate(names):
        if not (replay := sweep.replays.get(name)):
            style.mark_row(chart, row)
            continue
        cost, load_seconds = costs[name], replay.turns["load_seconds"].sum()
        derived = "derived" in replay.sources()
        fill, hatch = ("white", "////") if derived else (style.SKY, None)
        chart.barh(row, cost.value, 0.7, facecolor=fill, edgecolor=style.SKY, hatch=hatch)
        label = written(cost.value)
        if timed:
            source = "prefill, derived" if derived else "prefill, measured"
            legend[source] = Patch(facecolor=fill, edgecolor=style.SKY, hatch=hatch)
        if load_seconds:
            chart.barh(row, load_seconds, 0.7, left=cost.value, color=style.ORANGE)
            legend["loading"] = Patch(color=style.ORANGE)
            label += f" + {format_seconds(load_seconds)}"
        whisker = cost.value * (cost.margin or 0)
        if whisker:
            chart.errorbar(cost.value, row, xerr=whisker, color=style.INK, linewidth=1)
        chart.text(cost.value + max(whisker, load_seconds), row, f"  {label}", va="center")
    chart.set_xlim(0, chart.get_xlim()[1] * 1.15)
    chart.set_xlabel(f"Prefill ({sweep.unit})")
    chart.xaxis.set_major_formatter(style.plain_numbers())
    return figure, legend


def _panels(sweep: Sweep) -> tuple[Figure, dict[str, Artist]]:
    count = len(sweep.axes)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = style.new_figure(0.8 + 2.9 * rows)
    charts: list[Axes] = []
    for number in range(count):
        charts.append(figure.add_subplot(rows, columns, number + 1, sharey=charts[0] if charts else None))
        charts[-1].tick_params(labelleft=number % columns == 0)
    label, legend = sweep.draw_costs(charts, sweep.axes)
    for chart in charts[::columns]:
        chart.set_ylabel(label)
    return figure, legend
