"""What all plots share: colours, the marks for measured and derived, the title, legend and caption."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from harness.report.labels import machine_label, value_label
from harness.report.model import ModelResults
from harness.results.rows import ConditionValues
from harness.units import printable

# Okabe and Ito's colour-blind-safe colours, then two from Paul Tol's muted set.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
COLOURS = [BLUE, RED, GREEN, PINK, ORANGE, SKY, "#332288", "#882255", "#F0E442"]
INK = "#222222"
MAX_BARS = 64
THOUSANDS = "{x:,.0f}"
_WIDTH_INCHES = 9.0
_LINE_INCHES = 0.16
_CAPTION_CHARACTERS = 135
_LEGEND_CHARACTERS = 115
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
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
    "savefig.dpi": 130,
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


def short(text: str, limit: int = 40) -> str:
    """Keeps both ends of a long name, since names often differ only at the end."""
    text = printable(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"


def marker(colour: str, derived: bool = False, shape: str = "o") -> dict[str, Any]:
    return {"marker": shape, "color": colour, "markerfacecolor": "white" if derived else colour, "ls": "none"}


def key(**look: Any) -> Line2D:
    return Line2D([], [], **look)


def source_legend(sources: set[str]) -> dict[str, Artist]:
    names = {"measured": "filled: measured", "derived": "hollow: derived"}
    return {label: key(**marker(INK, name == "derived")) for name, label in names.items() if name in sources}


def plain_numbers() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value:,.10g}")


def bar_chart(conditions: Sequence[ConditionValues], axes: list[str]) -> tuple[Figure, Axes]:
    """A chart with a labelled row for each condition, the first at the top."""
    figure = new_figure(1.1 + 0.26 * max(len(conditions), 2))
    chart = figure.add_subplot()
    labels = [" / ".join(short(value_label(each.get(axis)), 20) for axis in axes) for each in conditions]
    chart.set_yticks(range(len(conditions)), labels)
    chart.set_ylim(len(conditions) - 0.4, -0.6)
    chart.tick_params(axis="y", length=0)
    chart.grid(False, axis="y")
    chart.grid(True, axis="x")
    if axes:
        chart.set_title(short("Rows: " + " / ".join(axes), 100), loc="left")
    return figure, chart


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
    place = ", asked from" if server and not server["local"] else " on"
    return f"{short(model.name, 200)}{engine}{place} {machine_label(model.run.info)}."


def save(plot: Plot, png_path: Path) -> None:
    """Writes the PNG, and the SVG beside it. Draw and save within `applied()`."""
    figure = plot.figure
    paragraphs = [plot.subject, " ".join(filter(None, plot.caption)), " ".join(plot.marks)]
    lines = [line for text in paragraphs for line in textwrap.wrap(printable(text), _CAPTION_CHARACTERS)]
    labels = [short(label, 90) for label in plot.legend]
    columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels), default=0) + 8))

    # The caption and legend get room of their own, so the chart keeps its size however long they are.
    caption_inches = 0.15 + _LINE_INCHES * len(lines)
    foot_inches = caption_inches + (0.1 + 1.2 * _LINE_INCHES * -(-len(labels) // columns) if labels else 0)
    height_inches = figure.get_figheight() + foot_inches
    figure.set_figheight(height_inches)
    figure.suptitle(
        plot.title, x=0.015, y=1 - 0.1 / height_inches, va="top", ha="left", fontsize=12, fontweight="bold"
    )
    foot = foot_inches / height_inches
    # Laid out once here, since a figure with its own layout engine is drawn twice for each file.
    ConstrainedLayoutEngine(rect=(0.01, foot, 0.975, 1 - foot - 0.4 / height_inches), h_pad=0.06).execute(
        figure
    )
    figure.text(0.015, 0.08 / height_inches, "\n".join(lines), va="bottom", fontsize=8, linespacing=1.4)
    if labels:
        figure.legend(
            plot.legend.values(), labels, loc="upper center", bbox_to_anchor=(0.5, foot), ncols=columns
        )

    png_path.parent.mkdir(exist_ok=True)
    figure.savefig(png_path)
    figure.savefig(png_path.with_suffix(".svg"), metadata={"Date": None})
