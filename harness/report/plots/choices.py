"""Tool outcomes by condition, each beside its control."""

from matplotlib.artist import Artist
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from harness.report.accuracy import SCORED, accuracies
from harness.report.choices import meaning_of, title_of, weakness_of
from harness.report.labels import varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.results.rows import ChoiceMode

# Blues are right, and the rest are not.
_SCORED_COLOURS = [style.BLUE, style.SKY, "#F0E442", style.RED, style.PINK, style.ORANGE, "#882255"]
_COLOURS = dict(
    zip([*SCORED, "unresolved"], [*_SCORED_COLOURS, "#BBBBBB", "#666666", "#E6E6E6"], strict=True)
)


def draw(model: ModelResults, mode: ChoiceMode) -> style.Plot | None:
    accuracy = next((each for each in accuracies(model) if each.mode == mode and each.baseline), None)
    if not accuracy:
        return None
    arms = accuracy.arms[: style.MAX_BARS]
    labels = accuracy.labels[: style.MAX_BARS]
    figure, chart = style.bar_chart(labels, varied_axes(labels))
    outline = [withStroke(linewidth=3, foreground="white")]
    for row, arm in enumerate(arms):
        scored, unscored = len(arm.scored), len(arm.rows) - len(arm.scored)
        chart.text(
            101, row, f" n = {scored:,}" + (f", {unscored:,} unscored" if unscored else ""), va="center"
        )
        if not arm.right:
            continue
        style.stacked_bar(
            chart, row, [(100 * arm.outcomes.get(n, 0) / scored, c) for n, c in _COLOURS.items()]
        )
        if arm.right.interval:
            ends = [100 * end for end in arm.right.interval]
            chart.plot(ends, [row, row], "|-", color="black", path_effects=outline, clip_on=False)
    chart.set_xlim(0, 100)
    chart.set_xlabel("Share of scored decisions (%)" if mode == "generate" else "Mean probability (%)")
    legend: dict[str, Artist] = {
        name.replace("_", " "): Patch(color=colour)
        for name, colour in _COLOURS.items()
        if any(arm.outcomes.get(name) for arm in arms)
    }
    caption = [
        meaning_of(accuracy),
        "Whiskers are 95% intervals for the share right. Compare rows by their paired differences."
        if any(arm.right and arm.right.interval for arm in arms)
        else "",
        weakness_of(accuracy),
        style.shown_bars_note(len(accuracy.arms)),
    ]
    return style.Plot(figure, title_of(accuracy), legend, caption)
