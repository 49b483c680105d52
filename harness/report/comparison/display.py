"""A comparison as blocks and tables."""

from collections.abc import Sequence
from itertools import combinations

from harness.report.choices import rate_label
from harness.report.comparison import Comparison
from harness.report.comparison.caveats import caveats
from harness.report.comparison.entries import Entry
from harness.report.comparison.figures import TIMES
from harness.report.comparison.likeness import obstacles
from harness.report.comparison.sentences import STAR, headline, method, sample_of, verdicts
from harness.report.comparison.standing import COUNTS, SIZES, Group
from harness.report.document import Block, Bullets, Folded, Heading, Image, Paragraph, Table
from harness.report.durations import seconds_format
from harness.report.tables import TableRow, known, margin_label, table_of
from harness.results.paired import Rate
from harness.units import format_bytes

_SAID_ONCE = {"engine": "Engine: {}.", "times": "Times are {}.", "memory": "Memory is {}.", "n": ""}


def comparison_blocks(comparison: Comparison, plots: Sequence[Sequence[Image]]) -> list[Block]:
    """`plots` has those of each group."""
    groups = comparison.groups
    if len(groups) == 1:
        return _group_blocks(groups[0], plots[0])
    reasons = [
        f"Group {number} differs from group 1 in {obstacle}."
        for number, group in enumerate(groups[1:], start=2)
        for obstacle in obstacles(group.facts, groups[0].facts)
    ]
    blocks: list[Block] = [
        Paragraph(
            f"These runs were not all put to the same test, so they fall into {len(groups)} groups. "
            "Compare rows only within a group."
        ),
        Bullets(reasons),
    ]
    for number, (group, images) in enumerate(zip(groups, plots, strict=True), start=1):
        blocks += [Heading(f"Group {number}", 2), *_group_blocks(group, images)]
    return blocks


def _group_blocks(group: Group, images: Sequence[Image]) -> list[Block]:
    blocks: list[Block] = [*_answer_table(group), Bullets([*verdicts(group), *caveats(group)])]
    if len(group.entries) == 1:
        return [*blocks, Paragraph(method(group))]
    return [
        Paragraph(headline(group)),
        *blocks,
        *images,
        Paragraph(method(group)),
        Folded("Every pair", _pair_table(group)),
    ]


def _answer_table(group: Group) -> list[Table]:
    times = {COUNTS[name]: _times(group, name) for name in TIMES if name in COUNTS}
    rows = [
        {header: column[row] for header, column in times.items()} | _answer_row(group, entry)
        for row, entry in enumerate(group.entries)
    ]
    title = [sample_of(group)]
    # What holds for every row is said once.
    for header, sentence in _SAID_ONCE.items():
        if len(found := {row[header] for row in rows} - {None}) == 1:
            title.append(sentence.format(found.pop()))
            rows = [row | {header: None} for row in rows]
    labels = [
        f"{entry.label} {STAR}" if group.mark(entry) == "unbeaten" else entry.label for entry in group.entries
    ]
    return table_of(" ".join(filter(None, title)), {"model": labels}, rows)


def _times(group: Group, name: str) -> list[str | None]:
    """A column, in one unit."""
    estimates = [group.costs[entry].times.get(name) for entry in group.entries]
    to_text = seconds_format(each.value for each in estimates if each)
    return [
        f"{to_text(each.value)} {margin_label(each.margin) or ''}".strip() if each else None
        for each in estimates
    ]


def _answer_row(group: Group, entry: Entry) -> TableRow:
    costs, scored = group.costs[entry], group.scored.get(entry)
    share = costs.times.get("prefill_share")
    labelled = all(each.scored.accuracy.labelled for each in group.entries if each.scored)
    return {
        "prefill share": rate_label(
            Rate(share.value, group.interval(entry, "prefill_share")) if share else None
        ),
        "headroom": known(costs.headroom_bytes, format_bytes),
        "peak": None if costs.headroom_bytes is not None else known(costs.peak_bytes, format_bytes),
        "largest window": known(group.values[entry].get("max_window_tokens")),
        "tool accuracy" if labelled else "tool agreement": rate_label(scored.arm.right) if scored else None,
        "n": f"{len(scored.scores):,}" if scored else None,
        "engine": entry.model.info.get("engine"),
        "times": costs.timing,
        "memory": costs.memory,
    }


def _pair_table(group: Group) -> list[Table]:
    pairs = [pair for pair in combinations(group.entries, 2) if group.leads[pair]]
    rows: list[TableRow] = [
        {COUNTS[count]: _difference(group, one, other, count) for count in group.counts}
        for one, other in pairs
    ]
    keys = {"model": [one.label for one, _ in pairs], "against": [other.label for _, other in pairs]}
    title = "Each figure is a multiple of the other model's. Tool choice is a paired difference, in points."
    return table_of(title, keys, rows)


def _difference(group: Group, one: Entry, other: Entry, count: str) -> str | None:
    if not (lead := group.leads[one, other].get(count)):
        return None
    ours, theirs = group.values[one][count], group.values[other][count]
    figure = f"{100 * lead.value:+.1f}" if count == "accuracy" else f"{ours / theirs:.2f}x" if theirs else "-"
    if lead.sure:
        return f"{figure} {'better' if lead.value > 0 else 'worse'}"
    return f"{figure} {'untested' if lead.margin is None else 'equal' if count in SIZES else 'noise'}"
