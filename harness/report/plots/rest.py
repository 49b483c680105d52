"""The window at rest: the preamble by category, the reserve and what is left, before the first word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from harness.report.labels import category_label, share
from harness.report.plots import categories, style

_TITLE = "The window at rest"
_RESERVE: dict[str, Any] = {"facecolor": "none", "edgecolor": style.GREY, "hatch": "////", "linewidth": 0.5}
_LEFT_COLOUR = "#EDEDED"


@dataclass(frozen=True)
class Rest:
    sizes: categories.Sizes
    reserve_tokens: int
    window_tokens: int

    @property
    def prompt_tokens(self) -> int:
        return sum(self.sizes.values())

    @property
    def left_tokens(self) -> int:
        return self.window_tokens - self.reserve_tokens - self.prompt_tokens

    def share(self, tokens: int) -> str:
        return share(tokens / self.window_tokens)

    @property
    def left_label(self) -> str:
        left = self.left_tokens
        return f"{left:,} left ({self.share(left)})" if left >= 0 else f"{-left:,} too many"


def one_window(rest: Rest, caption: list[str]) -> style.Plot:
    """The whole window, and under it a bar for each category if there are several."""
    names = sorted(categories.present([rest.sizes]), key=lambda name: -rest.sizes[name])
    if len(names) > 1:
        figure = style.new_figure(2.3 + 0.27 * len(names))
        whole, parts = figure.subplots(2, height_ratios=[0.45, 0.27 * len(names)])
        _categories(parts, rest, names)
        legend = {}
    else:
        figure = style.new_figure(1.6)
        whole, legend = figure.add_subplot(), categories.legend_of([rest.sizes])
    style.set_rows(whole, ["the whole window"])
    legend |= _windows(whole, [rest])
    reserve = f"reserve {rest.reserve_tokens:,} ({rest.share(rest.reserve_tokens)})"
    preamble = f"Preamble {rest.prompt_tokens:,} ({rest.share(rest.prompt_tokens)})"
    heading = ", ".join([preamble, *[reserve] * bool(rest.reserve_tokens), rest.left_label])
    whole.set_title(f"{heading}, of {rest.window_tokens:,} tokens", loc="left")
    return style.Plot(figure, _TITLE, legend, caption)


def _categories(chart: Axes, rest: Rest, names: list[str]) -> None:
    style.set_rows(chart, [category_label(name) for name in names])
    sizes = [rest.sizes[name] for name in names]
    bars = chart.barh(range(len(names)), sizes, 0.7, color=[categories.colour_of(name) for name in names])
    chart.bar_label(bars, [f"{tokens:,} ({rest.share(tokens)})" for tokens in sizes], padding=4)
    chart.set_title("The preamble by category, with its share of the window", loc="left")
    style.token_axis(chart, 1.2 * max(sizes), "Tokens")


def windows_by_row(labels: Sequence[str], rests: Sequence[Rest], caption: list[str]) -> style.Plot:
    """The preambles get a scale of their own, since in a large window they are slivers."""
    figure, (parts, whole) = style.row_charts(labels, 2)
    for row, rest in enumerate(rests):
        style.stacked_bar(parts, row, categories.parts_of(rest.sizes))
        parts.text(rest.prompt_tokens, row, f" {rest.prompt_tokens:,}", va="center")
        whole.text(1, row, f" {rest.left_label}", va="center", transform=whole.get_yaxis_transform())
    style.token_axis(parts, 1.3 * max(rest.prompt_tokens for rest in rests), "The preamble (tokens)")
    legend = categories.legend_of([rest.sizes for rest in rests]) | _windows(whole, rests)
    whole.set_xlabel("The whole window (tokens)")
    for chart in (parts, whole):
        chart.locator_params(axis="x", nbins=3, steps=[1, 2, 2.5, 3, 4, 5, 10])
    return style.Plot(figure, _TITLE, legend, caption)


def _windows(chart: Axes, rests: Sequence[Rest]) -> dict[str, Artist]:
    window_tokens, largest_tokens = rests[0].window_tokens, max(rest.prompt_tokens for rest in rests)
    for row, rest in enumerate(rests):
        style.stacked_bar(
            chart, row, [*categories.parts_of(rest.sizes), (max(0, rest.left_tokens), _LEFT_COLOUR)]
        )
    legend: dict[str, Artist] = {"left for the conversation": Patch(color=_LEFT_COLOUR)}
    legend |= draw_reserves(chart, rests)
    if largest_tokens > window_tokens:
        legend["window"] = chart.axvline(window_tokens, color=style.INK, linewidth=1)
    style.token_axis(chart, max(window_tokens, largest_tokens), "")
    chart.grid(False)
    return legend


def draw_reserves(chart: Axes, rests: Sequence[Rest]) -> dict[str, Artist]:
    if not (widths := {row: -rest.reserve_tokens for row, rest in enumerate(rests) if rest.reserve_tokens}):
        return {}
    chart.barh(list(widths), list(widths.values()), 0.7, left=rests[0].window_tokens, **_RESERVE)
    return {"reserved for the reply": Patch(**_RESERVE)}
