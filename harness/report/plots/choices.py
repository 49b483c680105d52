"""Tool outcomes by condition."""

from matplotlib.artist import Artist
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from harness.report.choices import MEANING, SCORED, tallies, unlike_decisions_note
from harness.report.labels import varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.results.intervals import wilson_interval

# Blues agree with the recording, and the rest do not.
_COLOURS = [
    style.BLUE,
    style.SKY,
    "#F0E442",
    style.RED,
    style.PINK,
    style.ORANGE,
    "#882255",
    "#BBBBBB",
    "#666666",
]


def draw(model: ModelResults) -> style.Plot | None:
    every = tallies(model)
    counts = every[: style.MAX_BARS]
    if not any(tally.scored for tally in counts):
        return None
    conditions = [tally.condition for tally in counts]
    figure, chart = style.bar_chart(conditions, varied_axes(conditions))
    colours = dict(zip(SCORED, _COLOURS, strict=True))
    outline = [withStroke(linewidth=3, foreground="white")]
    for row, tally in enumerate(counts):
        unscored = tally.outcomes.total() - tally.scored
        label = f" n = {tally.scored:,}" + (f", {unscored:,} unscored" if unscored else "")
        chart.text(101, row, label, va="center")
        if not tally.scored:
            continue
        shares = {name: 100 * tally.outcomes[name] / tally.scored for name in SCORED}
        style.stacked_bar(chart, row, [(share, colours[name]) for name, share in shares.items()])
        low, high = wilson_interval(tally.outcomes["exact"], tally.scored)
        chart.plot(
            [100 * low, 100 * high], [row, row], "|-", color="black", path_effects=outline, clip_on=False
        )
    chart.set_xlim(0, 100)
    chart.set_xlabel("Share of scored decisions (%)")
    legend: dict[str, Artist] = {
        name.replace("_", " "): Patch(color=colour)
        for name, colour in colours.items()
        if any(tally.outcomes[name] for tally in counts)
    }
    caption = [
        MEANING,
        "Whiskers are 95% Wilson intervals for the exact share; no difference between rows is tested.",
        unlike_decisions_note(counts),
        style.shown_bars_note(len(every)),
    ]
    return style.Plot(figure, "Tool choice: agreement with the recording", legend, caption)
