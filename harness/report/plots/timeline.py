"""One session, request by request: what was reused, what was read again, and the wait."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from harness.report.labels import condition_label, counted
from harness.report.model import ModelResults
from harness.report.plots import style


def draw(model: ModelResults) -> style.Plot | None:
    if not model.replays:
        return None
    name, session = _most_eventful(model)
    requests = model.run.requests
    rows = requests[(requests["condition_id"] == name) & (requests["session"] == session)]
    turns = model.replays[name].turns
    turns = turns[turns.index.get_level_values("session") == session].droplevel("session")

    figure = style.new_figure(4.9 if model.timed else 3.7)
    grid = figure.add_gridspec(1 + model.timed, height_ratios=[2.3, 1][: 1 + model.timed])
    chart = figure.add_subplot(grid[0])
    legend = _tokens(chart, rows)
    if (window_tokens := model.info.get("window_tokens")) and window_tokens < 2 * rows["prompt_tokens"].max():
        legend["window"] = chart.axhline(window_tokens, color=style.INK, linewidth=1)
    sources = {source for source in ("measured", "derived") if turns[source].any()}
    if model.timed:
        chart.tick_params(labelbottom=False)
        chart = figure.add_subplot(grid[1], sharex=chart)
        _waits(chart, turns)
        legend |= style.source_legend(sources)
    chart.set_xlabel("Request")
    chart.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    condition = model.conditions[name]
    setting = f", with {condition_label(condition, condition)}" if condition else ""
    caption = [
        f"{counted(len(turns), 'turn')} of {style.short(session, 80)}{setting}.",
        "A wait is the load, any compaction and the prefill." if model.timed else "",
        ""
        if sources == {"measured"} or "server" in model.info
        else "Reuse is derived from the cache policy.",
    ]
    return style.Plot(figure, "A session, request by request", legend, caption)


def _most_eventful(model: ModelResults) -> tuple[str, str]:
    """The first cell among those that best show reuse, then a compaction, then the most turns."""
    scores = {}
    requests = model.run.requests
    summaries = requests[requests["kind"] == "summary"]
    compacted = set(zip(summaries["condition_id"], summaries["session"], strict=True))
    for name, replay in model.replays.items():
        reused = replay.turns["reused_tokens"].groupby("session").agg(["sum", "size"])
        for session, reused_tokens, turns in reused.itertuples():
            scores[name, session] = (reused_tokens > 0, (name, session) in compacted, turns)
    return max(scores, key=lambda cell: scores[cell])


def _tokens(chart: Axes, rows: pd.DataFrame) -> dict[str, Artist]:
    turns = rows[rows["kind"] == "turn"]
    numbers = np.arange(turns["request"].max() + 1)
    columns = ["prompt_tokens", "shared_tokens", "reused_tokens"]
    done = turns[turns["outcome"] == "ok"].groupby("request")[columns].median()
    prompt, shared, reused = (done[column].reindex(numbers).to_numpy() for column in columns)
    edges = np.append(numbers, len(numbers)) - 0.5

    legend: dict[str, Artist] = {}
    # Each layer is drawn from zero, over the taller one before it.
    layers = [("prefilled", prompt, style.ORANGE), ("reused", reused, style.SKY)]
    if done["reused_tokens"].isna().any():
        layers = [
            ("new", prompt, style.ORANGE),
            ("could be reused; the server does not tell", shared, style.SKY),
        ]
    elif (shared > reused).any():
        layers.insert(1, ("prefilled, though shared", shared, style.RED))
    for label, tokens, colour in layers:
        legend[label] = chart.stairs(tokens, edges, fill=True, color=colour, linewidth=0)

    summaries = rows[rows["kind"] == "summary"].drop_duplicates("request")
    if not summaries.empty:
        x = summaries["request"] - 0.5
        chart.vlines(x, 0, 1, transform=chart.get_xaxis_transform(), color=style.INK, ls=":", linewidth=1)
        (legend["compaction, at its prompt's size"],) = chart.plot(
            x, summaries["prompt_tokens"], **style.marker(style.INK, shape="D")
        )
    failed = turns[~turns["request"].isin(done.index)].drop_duplicates("request")
    if not failed.empty:
        label = " or ".join(sorted(set(failed["outcome"]))).replace("_", " ")
        (legend[label],) = chart.plot(failed["request"], failed["prompt_tokens"], "x", color=style.RED)
    chart.set_xlim(edges[0], edges[-1])
    chart.set_ylabel("Prompt (tokens)")
    chart.yaxis.set_major_formatter(style.THOUSANDS)
    return legend


def _waits(chart: Axes, turns: pd.DataFrame) -> None:
    for derived, group in turns.groupby("derived"):
        look = style.marker(style.BLUE, bool(derived))
        size = 5 if len(turns) < 100 else 2.5
        chart.plot(group.index, group["wait_seconds"], markersize=size, clip_on=False, zorder=3, **look)
    chart.set_ylim(0, chart.get_ylim()[1] * 1.05)
    chart.set_ylabel("Wait (seconds)")
    chart.yaxis.set_major_formatter(style.plain_numbers())
