"""Tool outcomes by condition, each beside its control."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from harness.report.accuracy import SCORED, Accuracy, Arm, accuracies
from harness.report.choices import meaning_of, no_control_cause, title_of, weakness_of
from harness.report.labels import varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.plots.words import phrase
from harness.results.rows import ChoiceMode

# Blues are right, and the rest are not.
_SCORED_COLOURS = [style.BLUE, style.SKY, style.YELLOW, style.RED, style.PINK, style.ORANGE, style.WINE]
_COLOURS = dict(
    zip([*SCORED, "unresolved"], [*_SCORED_COLOURS, "#BBBBBB", "#666666", "#E6E6E6"], strict=True)
)
_CONTROL = "its control"


def draw(model: ModelResults, mode: ChoiceMode) -> style.Plot | None:
    accuracy = next((each for each in accuracies(model) if each.mode == mode and each.baseline), None)
    if not accuracy or len(accuracy.arms) < 2:
        return None
    every = _rows(accuracy)
    rows = every[: style.MAX_BARS]
    figure, (chart,) = style.row_charts([label for label, _ in rows])
    for row, ((label, arm), tick) in enumerate(zip(rows, chart.get_yticklabels(), strict=True)):
        if label == _CONTROL:
            tick.set(color=style.GAP["color"], fontstyle="italic")
        if arm:
            _draw_arm(chart, row, arm)
        else:
            style.mark_row(chart, row, "no control")
    chart.set_xlim(0, 100)
    chart.set_xlabel("Share of scored decisions (%)" if mode == "generate" else "Mean probability (%)")
    arms = [arm for _, arm in rows if arm]
    legend: dict[str, Artist] = {
        name.replace("_", " "): Patch(color=colour)
        for name, colour in _COLOURS.items()
        if any(arm.outcomes.get(name) for arm in arms)
    }
    caption = [
        meaning_of(accuracy),
        "Whiskers are 95% intervals for the share right. Compare rows by their paired differences."
        if any(arm.right and arm.right.interval for arm in arms)
        else "One session gives no interval.",
        f"Where there is no control, {no_control_cause(model)}" if accuracy.uncontrolled else "",
        weakness_of(accuracy),
        style.shown_bars_note(len(every)),
    ]
    return style.Plot(figure, title_of(accuracy), legend, caption)


def _rows(accuracy: Accuracy) -> list[tuple[str, Arm | None]]:
    """A control that is missing keeps its row."""
    axes = varied_axes([arm.condition for arm in accuracy.arms])
    rows: list[tuple[str, Arm | None]] = []
    for arm in accuracy.arms:
        name = phrase(arm.condition, axes or arm.condition) or "with twins"
        follows = arm.name != "main" and rows and (last := rows[-1][1]) and last.condition == arm.condition
        rows.append((_CONTROL if follows else name if arm.name == "main" else f"{name}: control", arm))
        if arm in accuracy.uncontrolled:
            rows.append((_CONTROL, None))
    return rows


def _draw_arm(chart: Axes, row: int, arm: Arm) -> None:
    scored, unscored = len(arm.scored), len(arm.rows) - len(arm.scored)
    chart.text(101, row, f"n = {scored:,}" + (f", {unscored:,} unscored" if unscored else ""), va="center")
    if not arm.right:
        style.mark_row(chart, row)
        return
    shares = [(100 * arm.outcomes[n] / scored, colour) for n, colour in _COLOURS.items() if n in arm.outcomes]
    style.stacked_bar(chart, row, shares)
    if arm.right.interval:
        ends = [100 * end for end in arm.right.interval]
        outline = [withStroke(linewidth=2.6, foreground="white")]
        chart.plot(ends, [row, row], "|-", color="black", linewidth=1.2, path_effects=outline, clip_on=False)
