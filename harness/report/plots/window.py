"""What fills a run's window under each condition: at rest, and in a session's last prompt."""

from dataclasses import dataclass

import pandas as pd

from harness.report.labels import counted, merge_alike
from harness.report.model import ModelResults
from harness.report.plots import categories, style
from harness.report.plots.rest import Rest, draw_reserves, one_window, windows_by_row
from harness.report.plots.words import phrase
from harness.report.savings import tries_techniques

# A window this many times the largest prompt is left off the scale, or no category could be seen.
_OFF_SCALE_RATIO = 4
_VISIBLE_RATIO = 1.05


@dataclass(frozen=True)
class _Windows:
    """One session's, with a row for each mix of the axes that change it."""

    session: str
    labels: list[str]
    rests: list[Rest]
    notes: list[str]


def draw_at_rest(model: ModelResults) -> style.Plot | None:
    found = _windows(model, "preamble_categories")
    if not found or not any(rest.prompt_tokens for rest in found.rests):
        return None
    caption = [
        f"Tokens counted before the user's first word in one session, {found.session},",
        f"in a window of {found.rests[0].window_tokens:,}.",
        *found.notes,
    ]
    if len(found.rests) == 1:
        return one_window(found.rests[0], caption)
    return windows_by_row(found.labels, found.rests, caption)


def draw_last_prompt(model: ModelResults) -> style.Plot | None:
    """Only where techniques change the conversation, since the window at rest shows all else."""
    if not tries_techniques(model) or not (found := _windows(model, "last_prompt_categories")):
        return None
    rests = found.rests
    talk_tokens = [sum(rest.sizes.get(name, 0) for name in categories.CONVERSATION) for rest in rests]
    if max(talk_tokens) <= _VISIBLE_RATIO * min(talk_tokens):
        return None
    figure, (chart,) = style.row_charts(found.labels)
    legend = categories.legend_of([rest.sizes for rest in rests])
    window_tokens, largest_tokens = rests[0].window_tokens, max(rest.prompt_tokens for rest in rests)
    on_scale = window_tokens <= _OFF_SCALE_RATIO * largest_tokens
    for row, rest in enumerate(rests):
        style.stacked_bar(chart, row, categories.parts_of(rest.sizes))
        chart.text(1, row, f" {rest.prompt_tokens:,}", va="center", transform=chart.get_yaxis_transform())
    if on_scale:
        legend |= draw_reserves(chart, rests)
        legend["window"] = chart.axvline(window_tokens, color=style.INK, linewidth=1)
    style.token_axis(chart, 1.01 * max(largest_tokens, window_tokens if on_scale else 1), "Tokens")
    caption = [
        f"The last prompt of one session, {found.session},",
        f"in a window of {window_tokens:,} tokens{'' if on_scale else ', which is off the scale'}.",
        "Colours are the preamble, and greys the conversation.",
        *found.notes,
    ]
    return style.Plot(figure, "What fills the window at a session's end", legend, caption)


def _windows(model: ModelResults, column: str) -> _Windows | None:
    """Of the longest of the sessions that were built most often."""
    built = model.run.cells.dropna(subset=column)
    if built.empty:
        return None
    counts = built.groupby("session", sort=False).size()
    session = max(counts.index, key=lambda name: (counts[name], model.session_turns.get(name, 0)))
    by_name = {
        cell["condition_id"]: Rest(
            cell[column],
            0 if pd.isna(cell["reserve_tokens"]) else int(cell["reserve_tokens"]),
            int(cell["window_tokens"]),
        )
        for cell in built[built["session"] == session].to_dict("records")
    }
    names = [name for name in model.conditions if name in by_name]
    conditions, rests = [model.conditions[name] for name in names], [by_name[name] for name in names]
    axes, positions = merge_alike(conditions, rests)
    shown, missing = positions[: style.MAX_BARS], len(model.conditions) - len(names)
    return _Windows(
        style.short(session, 80),
        [phrase(conditions[i], axes) for i in shown],
        [rests[i] for i in shown],
        [
            f"No result for {counted(missing, 'condition')}." if missing else "",
            style.shown_bars_note(len(positions)),
        ],
    )
