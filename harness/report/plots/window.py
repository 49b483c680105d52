"""What fills the window, by category."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from harness.report.labels import merge_alike
from harness.report.model import ModelResults
from harness.report.plots import style

_CONVERSATION_COLOURS = ["#555555", "#999999", "#D0D0D0"]
_RESERVE: dict[str, Any] = {"facecolor": "none", "edgecolor": "#777777", "hatch": "////", "linewidth": 0.5}
# A window this many times the largest prompt is left off the scale, or no category could be seen.
_OFF_SCALE_RATIO = 8


def draw(model: ModelResults) -> style.Plot | None:
    built = model.run.cells.dropna(subset="preamble_categories")
    if built.empty:
        return None
    cell_counts = built.groupby("session", sort=False).size()
    session = max(cell_counts.index, key=lambda name: (cell_counts[name], model.session_turns.get(name, 0)))
    cells = {cell["condition_id"]: cell for cell in built[built["session"] == session].to_dict("records")}
    contents = {
        name: (
            cell["last_prompt_categories"] or cell["preamble_categories"],
            0 if pd.isna(cell["reserve_tokens"]) else cell["reserve_tokens"],
        )
        for name, cell in cells.items()
    }
    conditions = list(model.conditions.values())
    every = [contents.get(name, ({}, 0)) for name in model.conditions]
    axes, positions = merge_alike(conditions, every)
    bars = [every[i] for i in positions[: style.MAX_BARS]]
    figure, chart = style.bar_chart([conditions[i] for i in positions[: style.MAX_BARS]], axes)

    present = dict.fromkeys(name for categories, _ in bars for name, tokens in categories.items() if tokens)
    preamble = {name for cell in cells.values() for name in cell["preamble_categories"]}
    colours = dict(zip([name for name in present if name in preamble], cycle(style.COLOURS)))
    colours |= zip([name for name in present if name not in preamble], cycle(_CONVERSATION_COLOURS))
    legend: dict[str, Artist] = {
        name.replace("_", " "): Patch(color=colour) for name, colour in colours.items()
    }
    window_tokens = built["window_tokens"].max()
    largest_tokens = max(sum(categories.values()) for categories, _ in bars)
    on_scale = window_tokens <= _OFF_SCALE_RATIO * largest_tokens
    for row, (categories, reserve_tokens) in enumerate(bars):
        if not categories:
            chart.text(0, row, " no result", va="center")
        style.stacked_bar(chart, row, [(categories.get(name, 0), colour) for name, colour in colours.items()])
        if reserve_tokens and on_scale:
            legend["reserve"] = chart.barh(row, -reserve_tokens, 0.7, left=window_tokens, **_RESERVE)[0]
    if on_scale:
        legend["window"] = chart.axvline(window_tokens, color=style.INK, linewidth=1)
    chart.set_xlim(0, 1.02 * max(largest_tokens, window_tokens if on_scale else 1))
    chart.set_xlabel("Tokens")
    chart.xaxis.set_major_formatter(style.THOUSANDS)

    whole = any(cell["last_prompt_categories"] for cell in cells.values())
    caption = [
        f"The {'last prompt' if whole else 'preamble'} of one session, {style.short(session, 80)},",
        f"in a window of {window_tokens:,.0f} tokens{'' if on_scale else ', which is off the scale'}.",
        "Colours are the preamble, and greys the conversation." if whole else "",
        style.shown_bars_note(len(positions)),
    ]
    return style.Plot(figure, "What fills the window", legend, caption)
