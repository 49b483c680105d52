"""Memory against the size of the prompt, under the budget line."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from harness.report.labels import counted, varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.plots.words import phrase
from harness.units import format_bytes

_BINS = 60
# A budget further above the peak than this gets a strip of its own, or the data would be one flat line.
_BREAK_RATIO = 2.5


def draw(model: ModelResults) -> style.Plot | None:
    done = model.memory_rows
    if done["prompt_tokens"].nunique() < 2:
        return None
    peaks = done.groupby("condition_id")["peak_bytes"].max()
    names = [name for name in model.conditions if name in peaks]
    shown = list(dict.fromkeys([names[0], max(names, key=lambda name: peaks[name])]))
    done = done[done["condition_id"].isin(shown)]
    peak_bytes, budget_bytes = peaks.max(), model.info.get("budget_bytes")
    unit, scale = ("GiB", 2**30) if peak_bytes >= 2**30 else ("MiB", 2**20)

    figure = style.new_figure(4.2)
    broken = bool(budget_bytes and budget_bytes > _BREAK_RATIO * peak_bytes)
    grid = figure.add_gridspec(1 + broken, height_ratios=[1, 7][-1 - broken :])
    chart = figure.add_subplot(grid[-1])
    legend: dict[str, Artist] = {}
    conditions = [model.conditions[name] for name in shown]
    for name, condition, colour in zip(shown, conditions, style.COLOURS, strict=False):
        _points(chart, done[done["condition_id"] == name], colour, scale)
        if len(shown) > 1:
            legend[phrase(condition, varied_axes(conditions))] = style.key(color=colour, linewidth=5)
    sources = set(done["memory"].dropna())
    hollow = sources == {"derived"}
    source = f", {next(iter(sources))}" if len(sources) == 1 else ""
    legend[f"peak{source}"] = style.key(**style.marker(style.INK, hollow))
    if (done["needed_bytes"] < done["peak_bytes"]).any():
        legend[f"needed by the request{source}"] = style.key(**style.marker(style.INK, hollow, "^"))
    if len(sources) > 1:
        legend |= style.source_legend(sources)

    chart.set_ylim(0, 1.12 * max(peak_bytes, 0 if broken else budget_bytes or 0) / scale)
    chart.set_xlim(0, 1.04 * done["prompt_tokens"].max())
    chart.set(xlabel="Prompt (tokens)", ylabel=f"Memory ({unit})")
    chart.xaxis.set_major_formatter(style.THOUSANDS)
    chart.yaxis.set_major_formatter(style.plain_numbers())
    if budget_bytes:
        label = f"budget {format_bytes(budget_bytes)}"
        if broken:
            label += f", off the scale: {budget_bytes / peak_bytes:.1f} times the highest peak"
        _budget(
            _strip(figure.add_subplot(grid[0])) if broken else chart,
            0 if broken else budget_bytes / scale,
            label,
        )

    fixed = [axis for axis in conditions[0] if axis not in varied_axes(conditions)]
    count = len(done.drop_duplicates(["condition_id", "session", "request", "kind"]))
    caption = [
        f"{counted(count, 'request')} of {counted(done['session'].nunique(), 'session')}"
        + (f" ({phrase(conditions[0], fixed)})." if fixed else "."),
        "The first condition and the one with the highest peak." if len(shown) > 1 else "",
        "Of requests of about the same size, the one with the highest peak is shown.",
        "" if budget_bytes else "The budget is unknown.",
    ]
    return style.Plot(figure, "Memory against context", legend, caption)


def _points(chart: Axes, rows: pd.DataFrame, colour: str, scale: int) -> None:
    bins = (rows["prompt_tokens"] * _BINS // rows["prompt_tokens"].max()).rename("bin")
    highest = rows.loc[rows["peak_bytes"].groupby(bins).idxmax()]
    for derived, group in highest.groupby(highest["memory"] == "derived"):
        chart.plot(group["prompt_tokens"], group["peak_bytes"] / scale, **style.marker(colour, bool(derived)))
        less = group[group["needed_bytes"] < group["peak_bytes"]]
        chart.plot(
            less["prompt_tokens"], less["needed_bytes"] / scale, **style.marker(colour, bool(derived), "^")
        )


def _strip(chart: Axes) -> Axes:
    chart.set_axis_off()
    chart.set_ylim(-0.5, 1)
    return chart


def _budget(chart: Axes, height: float, label: str) -> None:
    chart.axhline(height, color=style.INK, linestyle="--", linewidth=1.2)
    chart.annotate(label, (0, height), (4, 4), xycoords=("axes fraction", "data"), textcoords="offset points")
