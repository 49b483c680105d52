"""One session, request by request: what was reused, what was read again, and the wait."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from harness.report.labels import counted
from harness.report.model import ModelResults
from harness.report.plots import style
from harness.report.plots.words import phrase

TITLE = "A session, request by request"
_CELL = ["condition_id", "session"]
# Templates end a prompt with a few tokens that open the reply, and the next prompt may not repeat them.
_OPENING_TOKENS = 24


def draw_tokens(
    chart: Axes, turns: pd.DataFrame, compactions: Sequence[int], limits: dict[str, float], told: bool = True
) -> dict[str, Artist]:
    """`turns` has `prompt_tokens`, `reused_tokens`, `reread_tokens` and `broke`, by request.

    `limits` are lines by name, the highest first. Unless `told`, reuse is only what was possible.
    """
    numbers = np.arange(turns.index.max() + 1)
    prompt, reused, reread = (
        turns[f"{name}_tokens"].reindex(numbers).to_numpy(float) for name in ("prompt", "reused", "reread")
    )
    edges = np.append(numbers, len(numbers)) - 0.5
    layers = [
        ("reused" if told else "could be reused; the server does not tell", 0 * reused, reused, style.SKY),
        ("read again", reused, reused + reread, style.WINE),
        ("new", reused + reread, prompt, style.ORANGE),
    ]
    legend: dict[str, Artist] = {}
    for label, bottom, top, colour in layers:
        if (top > bottom).any():
            chart.stairs(np.nan_to_num(top), edges, baseline=np.nan_to_num(bottom), fill=True, color=colour)
            legend[label] = Patch(color=colour)

    top_tokens = highest_tokens = float(turns["prompt_tokens"].max())
    for (label, tokens), dashes in zip(limits.items(), ("-", "--"), strict=False):
        if 0 < tokens < 2 * highest_tokens:
            legend[label] = chart.axhline(tokens, color=style.INK, linestyle=dashes, linewidth=1)
            top_tokens = max(top_tokens, tokens)
    above = chart.get_xaxis_transform()
    if len(breaks := turns.index[turns["broke"]]):
        size = 6 if len(numbers) < 100 else 4
        look = style.marker(style.WINE, shape="v")
        chart.plot(breaks, np.full(len(breaks), 0.975), markersize=size, transform=above, **look)
        legend["cache break"] = style.key(**look)
    if compactions:
        x = np.array(compactions) - 0.5
        legend["compaction"] = chart.vlines(
            x, 0, 1, transform=above, color=style.INK, ls=":", lw=1, zorder=0.9
        )
    chart.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.1 * top_tokens), ylabel="Prompt (tokens)")
    chart.yaxis.set_major_formatter(style.THOUSANDS)
    chart.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return legend


def draw(model: ModelResults) -> style.Plot | None:
    if not model.replays:
        return None
    requests = model.run.requests
    every = _turns(requests)
    name, session = _most_eventful(model, every)
    rows = requests[(requests["condition_id"] == name) & (requests["session"] == session)]
    turns = every.reset_index(["condition_id", "session"])
    turns = turns[(turns["condition_id"] == name) & (turns["session"] == session)]
    if len(turns) < 2:
        return None
    costs = model.replays[name].turns
    costs = costs[costs.index.get_level_values("session") == session].droplevel("session")

    figure = style.new_figure(4.9 if model.timed else 3.7)
    grid = figure.add_gridspec(1 + model.timed, height_ratios=[2.3, 1][: 1 + model.timed])
    chart = figure.add_subplot(grid[0])
    summaries = rows[rows["kind"] == "summary"].drop_duplicates("request")
    limits = {"window": model.info.get("window_tokens") or 0}
    legend = draw_tokens(chart, turns, summaries["request"].tolist(), limits, bool(turns["told"].all()))
    # Rows hold sizes alone, which do not tell what a rewritten history has dropped from what it has gained.
    renamed = {"read again": "read again, at most"} if turns["broke"].any() else {}
    legend = {renamed.get(label, label): artist for label, artist in legend.items()}
    legend |= _failures(chart, rows[(rows["kind"] == "turn") & ~rows["request"].isin(turns.index)])
    sources = {source for source in ("measured", "derived") if costs[source].any()}
    if model.timed:
        chart.tick_params(labelbottom=False)
        chart = figure.add_subplot(grid[1], sharex=chart)
        _waits(chart, costs)
        legend |= style.source_legend(sources)
    chart.set_xlabel("Request")

    condition = model.conditions[name]
    setting = f" ({phrase(condition, condition)})" if condition else ""
    breaks, compactions = int(turns["broke"].sum()), len(summaries)
    caption = [
        f"{counted(len(turns), 'turn')} of {style.short(session, 80)}{setting}, with "
        f"{counted(breaks, 'cache break')} and {counted(compactions, 'compaction')}.",
        f"The summary requests, of {summaries['prompt_tokens'].sum():,.0f} tokens in all, are not drawn."
        if compactions
        else "",
        "What is read again is derived from prompt sizes, so where history was cut some of it is new."
        * bool(breaks),
        "A wait is the load, any compaction and the prefill." if model.timed else "",
        ""
        if sources == {"measured"} or "server" in model.info
        else "Reuse is derived from the cache policy.",
    ]
    return style.Plot(figure, TITLE, legend, caption)


def _turns(requests: pd.DataFrame) -> pd.DataFrame:
    """The completed turns by condition, session and request, with the columns that `draw_tokens` needs."""
    done = requests[(requests["kind"] == "turn") & (requests["outcome"] == "ok")]
    sizes = ["prompt_tokens", "reply_tokens", "shared_tokens", "reused_tokens"]
    turns = done.groupby([*_CELL, "request"])[sizes].median()
    before, prompt = turns.groupby(_CELL).shift(), turns["prompt_tokens"]
    reused = turns["reused_tokens"].fillna(turns["shared_tokens"]).fillna(0)
    broke = reused < before["prompt_tokens"].clip(upper=prompt) - _OPENING_TOKENS
    seen = (before["prompt_tokens"] + before["reply_tokens"].fillna(0)).clip(upper=prompt)
    reread = (seen.where(broke, turns["shared_tokens"]) - reused).fillna(0).clip(lower=0)
    told = turns["reused_tokens"].notna()
    return turns.assign(reused_tokens=reused, reread_tokens=reread, broke=broke, told=told)


def _most_eventful(model: ModelResults, turns: pd.DataFrame) -> tuple[str, str]:
    """The first cell among those that best show reuse, then a compaction, a break, and the most turns."""
    summaries = model.run.requests[model.run.requests["kind"] == "summary"]
    compacted = set(zip(summaries["condition_id"], summaries["session"], strict=True))
    cells = turns.groupby(_CELL)
    reused, broke = (cells[column].any().to_dict() for column in ("reused_tokens", "broke"))
    sizes = cells.size().to_dict()
    return max(
        ((name, session) for name in model.replays for session in model.replays[name].turns.index.unique(0)),
        key=lambda cell: (reused[cell], cell in compacted, broke[cell], sizes[cell]),
    )


def _failures(chart: Axes, rows: pd.DataFrame) -> dict[str, Artist]:
    if rows.empty:
        return {}
    rows = rows.drop_duplicates("request")
    (marks,) = chart.plot(rows["request"], rows["prompt_tokens"], "x", color=style.RED)
    chart.set_xlim(right=max(chart.get_xlim()[1], rows["request"].max() + 0.5))
    chart.set_ylim(top=max(chart.get_ylim()[1], 1.1 * rows["prompt_tokens"].max()))
    return {" or ".join(sorted(set(rows["outcome"]))).replace("_", " "): marks}


def _waits(chart: Axes, turns: pd.DataFrame) -> None:
    for derived, group in turns.groupby("derived"):
        look = style.marker(style.BLUE, bool(derived))
        size = 5 if len(turns) < 100 else 2.5
        chart.plot(group.index, group["wait_seconds"], markersize=size, clip_on=False, zorder=3, **look)
    chart.set_ylim(0, chart.get_ylim()[1] * 1.05)
    chart.set_ylabel("Wait (seconds)")
    chart.yaxis.set_major_formatter(style.plain_numbers())
