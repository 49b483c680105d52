"""Paired differences in tool choice, against the baseline and against each control."""

from matplotlib.artist import Artist

from harness.report.accuracy import accuracies
from harness.report.choices import weakness_of
from harness.report.labels import varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style

_LOOKS = {
    "generate": (style.BLUE, "o", "free generation"),
    "probability": (style.ORANGE, "s", "probability mode"),
}


def draw(model: ModelResults) -> style.Plot | None:
    found = [each for each in accuracies(model) if any(c.difference.margin for c in each.comparisons)]
    if not found:
        return None
    every = {
        tuple((c.arm.condition | {"against": c.against}).items()): None for a in found for c in a.comparisons
    }
    rows = {label: row for row, label in enumerate(list(every)[: style.MAX_BARS])}
    if len(rows) < 2:
        return None
    labels = list(map(dict, rows))
    axes = varied_axes([arm.condition for each in found for arm in each.arms]) or list(labels[0])[:-1]
    figure, chart = style.bar_chart(labels, [*axes, "against"])
    chart.axvline(0, color=style.INK, linewidth=1)
    legend: dict[str, Artist] = {}
    for number, accuracy in enumerate(found):
        colour, shape, name = _LOOKS[accuracy.mode]
        look = style.marker(colour, shape=shape)
        pairs = max(each.difference.pairs for each in accuracy.comparisons)
        legend[f"{name}, up to {pairs:,} pairs"] = style.key(**look)
        for each in accuracy.comparisons:
            row = rows.get(tuple((each.arm.condition | {"against": each.against}).items()))
            if row is not None and (margin := each.difference.margin):
                place = row + 0.36 * (number - (len(found) - 1) / 2)
                chart.errorbar(100 * each.difference.value, place, xerr=100 * margin, markersize=4, **look)
    low, high = chart.get_xlim()
    chart.set_xlim(max(low, -100), min(high, 100))
    chart.set_xlabel("Change in the share right (percentage points)")
    caption = [
        "Model-labelled tasks."
        if found[0].labelled
        else "Agreement with the recording, which is not correctness.",
        "Whiskers are 95% intervals that hold for all of a mode's comparisons at once.",
        "One that crosses zero is no detectable effect.",
        weakness_of(found[0]),
        style.shown_bars_note(len(every)),
    ]
    return style.Plot(figure, "What each change does to tool choice", legend, caption)
