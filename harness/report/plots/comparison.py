"""Models and quants in one plot: speed against accuracy, and their costs side by side."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from harness.report.comparison import Comparison
from harness.report.comparison.entries import Entry
from harness.report.comparison.sentences import STAR, sample_of
from harness.report.comparison.standing import COUNTS, Group
from harness.report.document import Image
from harness.report.labels import counted
from harness.report.plots import style

_SHAPES = "osD^v<>PXh"
_MAX_POINTS = 24
_HALO: dict[str, Any] = {"marker": "o", "markersize": 17, "color": "#F3E9A9", "ls": "none", "zorder": 1}
_QUANT = re.compile(r"(?i)[:._-]((?:UD-)?(?:[IT]?Q\d\w*|B?F(?:LOAT)?\d\d|MXFP4\w*|\dbit))(?:\.gguf)?$")


def write_comparison_plots(comparison: Comparison, out_dir: Path) -> list[list[Image]]:
    """A list for each group."""
    images: list[list[Image]] = [[] for _ in comparison.groups]
    with style.applied():
        for number, group in enumerate(comparison.groups, start=1):
            for kind, draw in (("speed-accuracy", speed_against_accuracy), ("costs", costs)):
                if plot := draw(group):
                    plot = replace(plot, subject=_subject(group), marks=_marks(group))
                    images[number - 1].append(style.write(plot, out_dir, f"comparison{number}-{kind}"))
    return images


def _engine(entry: Entry) -> str | None:
    engine, device = entry.model.info.get("engine"), (entry.model.info.get("runtime") or {}).get("device")
    return f"{engine} ({device})" if engine and device else engine


def _subject(group: Group) -> str:
    engines = dict.fromkeys(filter(None, map(_engine, group.entries)))
    machine = next(entry.machine for entry in group.entries if entry.timed)
    return f"On {machine}" + (f", with {' and '.join(engines)}." if engines else ".")


def _marks(group: Group) -> list[str]:
    marks = [{mark for model in entry.models.values() for mark in model.marks()} for entry in group.entries]
    everywhere = set.intersection(*marks)
    return [mark if mark in everywhere else f"For some: {mark}" for mark in sorted(set.union(*marks))]


def _label(group: Group, entry: Entry, limit: int) -> str:
    engines = {each.model.info.get("engine") for each in group.entries} - {None}
    engine = f", {entry.model.info.get('engine')}" * (len(engines) > 1)
    return style.short(entry.label + engine, limit) + f" {STAR}" * (group.mark(entry) == "unbeaten")


def _derived(group: Group, entry: Entry) -> bool:
    return "derived" in (group.costs[entry].timing or "")


def _sources(group: Group, entries: list[Entry]) -> set[str]:
    return {"derived" if _derived(group, entry) else "measured" for entry in entries}


def _whisker(group: Group, entry: Entry, count: str) -> list[list[float]] | None:
    if not (interval := group.interval(entry, count)):
        return None
    value = group.values[entry][count]
    return [[max(0, value - interval[0])], [max(0, interval[1] - value)]]


def _reading(group: Group, entries: list[Entry]) -> list[str]:
    whiskers = any(group.interval(entry, count) for entry in entries for count in group.counts)
    starred = any(group.mark(entry) == "unbeaten" for entry in entries)
    return [
        sample_of(group),
        "Whiskers are 95% intervals." if whiskers else "",
        f"{STAR} Nothing else beats it on all counts of the table." * starred,
    ]


def _time_axis(chart: Axes, seconds: list[float], label: str) -> None:
    if not (logarithmic := style.set_log_scale(chart, "x", seconds)):
        chart.set_xlim(0, min(chart.get_xlim()[1], 2 * max(seconds)) * 1.05 or 1)
    chart.xaxis.set_major_formatter(style.plain_numbers())
    chart.set_xlabel(f"{label} (seconds{', log scale' * logarithmic})")


def _looks(entries: list[Entry]) -> dict[Entry, tuple[str, str]]:
    """A colour for each model and a shape for each quant, and never the same of both twice."""
    families: dict[str, int] = {}
    quants: dict[str, int] = {}
    taken: dict[tuple[int, int], Entry] = {}
    for entry in entries:
        quant = _QUANT.search(entry.model.name)
        family = entry.model.name[: quant.start()] if quant else entry.model.name
        colour = families.setdefault(family, len(families)) % (len(style.COLOURS) - 1)
        first = quants.setdefault(quant[1].upper() if quant else "", len(quants))
        places = (
            ((colour + turn // len(_SHAPES)) % len(style.COLOURS), (first + turn) % len(_SHAPES))
            for turn in range(_MAX_POINTS)
        )
        taken[next(place for place in places if place not in taken)] = entry
    return {entry: (style.COLOURS[colour], _SHAPES[shape]) for (colour, shape), entry in taken.items()}


def speed_against_accuracy(group: Group) -> style.Plot | None:
    def having(count: str) -> list[Entry]:
        return [entry for entry in group.entries if {count, "accuracy"} <= group.values[entry].keys()]

    # A server's decoding is not timed, so it has no session time.
    count = max(("session_seconds", "warm_seconds", "cold_seconds"), key=lambda name: len(having(name)))
    first = sorted(having(count), key=lambda entry: group.mark(entry) != "unbeaten")[:_MAX_POINTS]
    shown = [entry for entry in group.entries if entry in first]
    scored = [entry.scored for entry in shown if entry.scored]
    if len(shown) < 2:
        return None
    figure = style.new_figure(4.6)
    chart = figure.add_subplot()
    legend: dict[str, Artist] = {}
    for entry, (colour, shape) in _looks(shown).items():
        look: dict[str, Any] = style.marker(colour, _derived(group, entry), shape)
        look |= {"markersize": 8, "markeredgewidth": 1.6}
        place = group.values[entry][count], group.values[entry]["accuracy"]
        whiskers = {"xerr": _whisker(group, entry, count), "yerr": _whisker(group, entry, "accuracy")}
        chart.errorbar(*place, **whiskers, color=colour, elinewidth=1, alpha=0.55)  # type: ignore[arg-type]
        chart.plot(*place, zorder=3, clip_on=False, **look)
        if group.mark(entry) == "unbeaten":
            chart.plot(*place, clip_on=False, **_HALO)
        label = _label(group, entry, 44)
        legend[label if label not in legend else f"{label} ({len(legend) + 1})"] = style.key(**look)
    guess = scored[0].accuracy.constant_guess
    line = chart.axhline(guess, color=style.INK, linestyle=":", linewidth=1)
    if any(group.mark(entry) == "unbeaten" for entry in shown):
        legend[f"{STAR} unbeaten"] = style.key(**_HALO | {"markersize": 11})
    legend |= {"always giving one answer": line} | style.source_legend(_sources(group, shown))
    _time_axis(chart, [group.values[entry][count] for entry in shown], COUNTS[count].capitalize())
    chart.set_ylim(0, min(1, 1.1 * chart.get_ylim()[1]))
    chart.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    chart.set_ylabel("Tool accuracy" if scored[0].accuracy.labelled else "Agreement with the recording")
    chart.grid(True, axis="x")
    absent = len(group.entries) - len(shown)
    caption = [
        "Up and to the left is better.",
        *_reading(group, shown),
        f"Not shown: {counted(absent, 'other row')} of the table." if absent else "",
    ]
    return style.Plot(figure, "Speed against tool choice", legend, caption)


def costs(group: Group) -> style.Plot | None:
    timed = [entry for entry in group.entries if entry.timed]
    shown = timed[: style.MAX_BARS]
    if sum(bool(group.costs[entry].times) for entry in shown) < 2:
        return None
    colours = {"warm_seconds": style.BLUE, "cold_seconds": style.RED}
    every = {"First token": list(colours), "Session": ["session_seconds"], "Peak memory": ["peak_bytes"]}
    panels = {name: counts for name, counts in every.items() if set(counts) & set(group.counts)}
    figure, charts = style.row_charts([_label(group, entry, 40) for entry in shown], len(panels), 0.3)
    for chart, (name, counts) in zip(charts, panels.items(), strict=True):
        points = [(row, e, c) for row, e in enumerate(shown) for c in counts if c in group.values[e]]
        for row, entry, count in points:
            size = count == "peak_bytes"
            derived = "derived" in (group.costs[entry].memory or "") if size else _derived(group, entry)
            look = style.marker(
                colours.get(count, style.INK), derived, "s" if count == "cold_seconds" else "o"
            )
            value = group.values[entry][count] / (2**30 if size else 1)
            chart.errorbar(value, row, xerr=_whisker(group, entry, count), elinewidth=1, **look)
        for row in set(range(len(shown))) - {row for row, _, _ in points}:
            style.mark_row(chart, row)
        if name == "Peak memory":
            chart.set_xlim(0, 1.1 * chart.get_xlim()[1])
            chart.set_xlabel("Peak memory (GiB)")
        else:
            _time_axis(chart, [group.values[entry][count] for _, entry, count in points], name)
        chart.grid(True, axis="y")
    sources = _sources(group, [entry for entry in shown if group.costs[entry].times])
    legend: dict[str, Artist] = {
        COUNTS[count]: style.key(**style.marker(colour, sources == {"derived"}, shape))
        for (count, colour), shape in zip(colours.items(), "os", strict=True)
        if count in group.counts
    }
    caption = [*_reading(group, shown), style.shown_bars_note(len(timed))]
    return style.Plot(figure, "What each choice costs", legend | style.source_legend(sources), caption)
