"""What all plots share: colours, the marks for measured and derived, the title, legend and caption."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from harness.report.document import Image
from harness.report.labels import machine_label
from harness.report.model import ModelResults
from harness.report.plots.png import write_png
from harness.report.plots.words import phrase
from harness.report.plots.words import short as short
from harness.results.rows import ConditionValues
from harness.units import printable

# Okabe and Ito's colour-blind-safe colours, then two from Paul Tol's muted set.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
YELLOW, INDIGO, WINE = "#F0E442", "#332288", "#882255"
COLOURS = [BLUE, RED, GREEN, PINK, ORANGE, SKY, INDIGO, WINE, YELLOW]
INK, GREY = "#222222", "#999999"
GAP: dict[str, Any] = {
    "ha": "center",
    "va": "center",
    "color": "#666666",
    "style": "italic",
    "backgroundcolor": "white",
}
MAX_BARS = 64
THOUSANDS = "{x:,.0f}"
_WIDTH_INCHES = 9.0
_LINE_INCHES = 0.16
_LOG_RATIO = 8
_LABEL_CHARACTERS = 52
_CAPTION_CHARACTERS = 140
_LEGEND_CHARACTERS, _KEY_CHARACTERS = 122, 9
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # Saves measuring every axis to place its title.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.formatter.useoffset": False,
    "grid.color": "#E6E6E6",
    "lines.markersize": 5.5,
    "errorbar.capsize": 2.5,
    "legend.frameon": False,
    "figure.dpi": 150,
    "svg.fonttype": "none",
    "svg.hashsalt": "preamble-bench",
}


@dataclass(frozen=True)
class Plot:
    figure: Figure
    title: str
    legend: dict[str, Artist]
    caption: list[str]
    """Sentences on the sample and how to read it. Empty ones are dropped."""
    subject: str = ""
    """The line above them, naming the model and the machine."""
    marks: Sequence[str] = ()
    """The caveats below them."""


@contextmanager
def applied() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes in the PNG, and properly in the SVG.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_figure(height_inches: float) -> Figure:
    return Figure(figsize=(_WIDTH_INCHES, height_inches))


def marker(colour: str, derived: bool = False, shape: str = "o") -> dict[str, Any]:
    return {"marker": shape, "color": colour, "markerfacecolor": "white" if derived else colour, "ls": "none"}


def key(**look: Any) -> Line2D:
    return Line2D([], [], **look)


def source_legend(sources: set[str]) -> dict[str, Artist]:
    names = {"measured": "filled: measured", "derived": "hollow: derived"}
    return {label: key(**marker(INK, name == "derived")) for name, label in names.items() if name in sources}


def plain_numbers() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value:,.10g}")


def set_log_scale(chart: Axes, name: Literal["x", "y"], values: Sequence[float]) -> bool:
    """Only where a linear scale would flatten the small values. Says whether it did."""
    if not 0 < min(values) * _LOG_RATIO < max(values):
        return False
    chart.set(**{f"{name}scale": "log", f"{name}lim": (min(values) / 1.7, max(values) * 1.7)})
    axis = chart.xaxis if name == "x" else chart.yaxis
    # Labels side by side need more room than those one above another.
    steps = (1,) if max(values) > 250 * min(values) else (1, 3) if name == "x" else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_minor_locator(NullLocator())
    return True


def token_axis(chart: Axes, most_tokens: float, label: str) -> None:
    chart.set_xlim(0, most_tokens)
    chart.set_xlabel(label)
    chart.xaxis.set_major_formatter(THOUSANDS)
    chart.locator_params(axis="x", integer=True)


def bar_chart(conditions: Sequence[ConditionValues], axes: list[str]) -> tuple[Figure, Axes]:
    figure, (chart,) = row_charts([phrase(condition, axes) for condition in conditions])
    return figure, chart


def row_charts(labels: Sequence[str], count: int = 1, row_inches: float = 0.26) -> tuple[Figure, list[Axes]]:
    """Charts side by side with the same rows, the first row at the top. Long labels are wrapped."""
    wrapped = [textwrap.wrap(short(label, 150), _LABEL_CHARACTERS, max_lines=4) for label in labels]
    row_inches = max(row_inches, 0.08 + _LINE_INCHES * max(map(len, wrapped)))
    figure = new_figure(1.1 + row_inches * max(len(labels), 2))
    charts = list(figure.subplots(1, count, squeeze=False)[0])
    for chart in charts:
        set_rows(chart, ["\n".join(lines) for lines in wrapped], labelled=chart is charts[0])
    return figure, charts


def set_rows(chart: Axes, labels: Sequence[str], labelled: bool = True) -> None:
    chart.set_yticks(range(len(labels) * labelled), labels if labelled else [])
    chart.set_ylim(len(labels) - 0.45, -0.55)
    chart.tick_params(axis="y", length=0)
    chart.grid(False, axis="y")
    chart.grid(True, axis="x")


def mark_row(chart: Axes, row: int, text: str = "no result") -> None:
    chart.text(0.5, row, text, transform=chart.get_yaxis_transform(), **GAP)


def stacked_bar(chart: Axes, row: int, parts: Sequence[tuple[float, str]]) -> None:
    """`parts` are widths and their colours, from the left."""
    widths = [width for width, _ in parts]
    spans = list(zip(accumulate(widths, initial=0), widths, strict=False))
    chart.broken_barh(spans, (row - 0.35, 0.7), facecolors=[colour for _, colour in parts], linewidth=0)


def shown_bars_note(count: int) -> str:
    return f"The first {MAX_BARS} of {count:,} rows." if count > MAX_BARS else ""


def subject_of(model: ModelResults) -> str:
    server = model.info.get("server")
    engine = f" ({model.info['engine']})" if model.info.get("engine") and not server else ""
    place = ", asked from" if model.remote else " on"
    return f"{short(model.name, 200)}{engine}{place} {machine_label(model.run.info)}."


def _legend_columns(labels: list[str]) -> int:
    """As few as give the fewest rows that fit. Matplotlib fills the columns evenly, in order."""
    for rows in range(1, len(labels)):
        columns = np.array_split([len(label) for label in labels], math.ceil(len(labels) / rows))
        if sum(column.max() + _KEY_CHARACTERS for column in columns) <= _LEGEND_CHARACTERS:
            return len(columns)
    return 1


def write(plot: Plot, folder: Path, name: str) -> Image:
    """Saves it under plots/, and returns the block that shows it."""
    path = f"plots/{name}.png"
    save(plot, folder / path)
    return Image(plot.title, path)


def save(plot: Plot, png_path: Path) -> None:
    """Writes the PNG, and the SVG beside it. Draw and save within `applied()`."""
    figure = plot.figure
    # One canvas for the layout and the PNG, so that each text is measured once for both.
    canvas = FigureCanvasAgg(figure)
    paragraphs = [plot.subject, " ".join(filter(None, plot.caption)), " ".join(plot.marks)]
    lines = [line for text in paragraphs for line in textwrap.wrap(printable(text), _CAPTION_CHARACTERS)]
    labels = [short(label, 90) for label in plot.legend]
    columns = _legend_columns(labels)

    # The caption and legend get room of their own, so the chart keeps its size however long they are.
    caption_inches = 0.15 + _LINE_INCHES * len(lines)
    foot_inches = caption_inches + (0.1 + 1.2 * _LINE_INCHES * -(-len(labels) // columns) if labels else 0)
    height_inches = figure.get_figheight() + foot_inches
    figure.set_figheight(height_inches)
    figure.text(0.015, 1 - 0.1 / height_inches, plot.title, va="top", fontsize=12, fontweight="bold")
    foot = foot_inches / height_inches
    # Laid out once here, since a figure with its own layout engine is drawn twice for each file.
    TightLayoutEngine(
        pad=0.5, h_pad=1.2, w_pad=1.5, rect=(0.01, foot, 0.99, 1 - 0.42 / height_inches)
    ).execute(figure)
    figure.text(0.015, 0.08 / height_inches, "\n".join(lines), va="bottom", fontsize=8, linespacing=1.4)
    if labels:
        figure.legend(
            plot.legend.values(), labels, loc="upper center", bbox_to_anchor=(0.5, foot), ncols=columns
        )

    png_path.parent.mkdir(exist_ok=True)
    write_png(canvas, png_path)
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(png_path.with_suffix(".svg"), metadata=unsigned)
