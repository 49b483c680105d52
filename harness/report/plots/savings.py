"""Each technique's window saved, prefill cost and effect on answers, side by side."""

from dataclasses import dataclass

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from harness.report.advice import UPPER_BOUND, cost_source, upkeep_note, weaknesses
from harness.report.labels import counted, varied_axes
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.plots.words import phrase
from harness.report.savings import Change, Saving, cost_name, savings

_RECALL_LOOKS = {"recall": (style.GREEN, "o"), "facts in prompt": (style.PINK, "s")}
_CHOICE_LOOKS = ((style.ORANGE, "D"), (style.INK, "^"))


@dataclass(frozen=True)
class _Series:
    name: str
    colour: str
    shape: str
    changes: list[Change | None]
    """One for each row."""
    scale: float = 100
    derived: tuple[bool, ...] = ()


def draw(model: ModelResults) -> style.Plot | None:
    every = savings(model)
    tried = [saving for saving in every if not saving.is_baseline]
    found = tried[: style.MAX_BARS]
    panels = {
        label: shown
        for label, series in _panels(found, model).items()
        if (shown := [each for each in series if any(each.changes)])
    }
    if not panels:
        return None
    axes = varied_axes([saving.trial.condition for saving in every])
    labels = [
        phrase(each.trial.condition, axes) + " (upper bound)" * each.trial.upper_bound for each in found
    ]
    figure, charts = style.row_charts(labels, len(panels), row_inches=0.36)
    legend: dict[str, Artist] = {}
    for chart, (label, series) in zip(charts, panels.items(), strict=True):
        _draw_panel(chart, label, series)
        legend |= {each.name: style.key(**style.marker(each.colour, shape=each.shape)) for each in series}
    legend |= style.source_legend({source for saving in found for source in saving.trial.sources})

    sessions = {name for saving in found for name in saving.prompts.index.get_level_values(0)}
    overflows = sum(saving.trial.turns["overflows"].sum() for saving in every if saving.is_baseline)
    caption = [
        f"Against the baseline, over the same requests of {counted(len(sessions), 'session')}"
        f"{cost_source(model, every)}.",
        "Whiskers are 95% intervals over sessions, each on its own; a point with none rests on one."
        if len(sessions) > 1
        else "One session gives no interval.",
        f"Prefill leaves out {counted(overflows, 'request')} that overflow the baseline."
        if overflows
        else "",
        upkeep_note(model),
        UPPER_BOUND if any(saving.trial.upper_bound for saving in found) else "",
        *weaknesses(model, every),
        style.shown_bars_note(len(tried)),
    ]
    return style.Plot(figure, "What each technique saves and costs", legend, caption)


def _panels(found: list[Saving], model: ModelResults) -> dict[str, list[_Series]]:
    cost = f"{cost_name(model)} time" if model.timed else "tokens prefilled"
    derived = tuple("derived" in saving.trial.sources + saving.baseline.sources for saving in found)
    scored = {name: (name, "score") for saving in found for name in saving.scores}
    # What a step kept does not depend on how well the model reads it.
    scored["facts in prompt"] = "recall", "in_prompt"
    choices = [name for name in scored if name not in _RECALL_LOOKS]
    looks = dict(zip(choices, _CHOICE_LOOKS, strict=False)) | _RECALL_LOOKS
    return {
        "Window saved (%)\nright is better": [
            _Series("mean prompt", style.BLUE, "o", [saving.mean_change for saving in found], -100),
            _Series("peak prompt", style.SKY, "s", [saving.peak_change for saving in found], -100),
        ],
        f"Change in {'time' if model.timed else cost} (%)\nleft is better": [
            _Series(cost, style.RED, "o", [saving.cost_change for saving in found], derived=derived)
        ],
        "Change in answers (points)\nright is better": [
            _Series(name, colour, shape, [saving.difference_in(*scored[name]) for saving in found])
            for name, (colour, shape) in looks.items()
            if name in scored
        ],
    }


def _draw_panel(chart: Axes, label: str, series: list[_Series]) -> None:
    chart.axvline(0, color=style.INK, linewidth=1)
    for row, changes in enumerate(zip(*(each.changes for each in series), strict=True)):
        if row % 2:
            chart.axhspan(row - 0.5, row + 0.5, color="#F5F5F5", linewidth=0, zorder=0)
        if not any(changes):
            style.mark_row(chart, row)
        for number, (each, change) in enumerate(zip(series, changes, strict=True)):
            if change:
                look = style.marker(each.colour, bool(each.derived and each.derived[row]), each.shape)
                margin = None if change.margin is None else 100 * change.margin
                height = row + 0.3 * (number - (len(series) - 1) / 2)
                chart.errorbar(each.scale * change.value, height, xerr=margin, markersize=4.5, **look)
    # With few sessions a whisker can run far past what is possible, and would flatten all the rest.
    values = [each.scale * change.value for each in series for change in each.changes if change]
    low, high = chart.get_xlim()
    low, high = max(low, min(-105, 1.5 * min(values))), min(high, max(105, 2 * max(values)))
    chart.set_xlim(min(low, -2), max(high, 2))
    chart.set_xlabel(label)
    chart.xaxis.set_major_formatter(style.plain_numbers())
    chart.locator_params(axis="x", nbins=4)
