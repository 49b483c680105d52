"""A comparison in words and tables."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from harness.report.choices import rate_label, title_of
from harness.report.comparison import Comparison
from harness.report.comparison.entries import Entry
from harness.report.comparison.likeness import obstacles
from harness.report.comparison.standing import COUNTS, MEMORY_TIE, SIZES, Group
from harness.report.document import Block, Bullets, Folded, Heading, Image, Paragraph, Table
from harness.report.labels import counted, listed
from harness.report.tables import TableRow, known, margin_label, percent, table_of
from harness.results.intervals import Estimate
from harness.results.paired import Rate
from harness.units import format_bytes, format_seconds

STAR = "★"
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
    blocks: list[Block] = [*_answer_table(group), Bullets([*_verdicts(group), *_caveats(group)])]
    if len(group.entries) == 1:
        return [*blocks, Paragraph(_method(group))]
    return [
        Paragraph(_headline(group)),
        *blocks,
        *images,
        Paragraph(_method(group)),
        Folded("Every pair", _pair_table(group)),
    ]


def _names(entries: Iterable[Entry]) -> str:
    return listed([entry.label for entry in entries])


def _headline(group: Group) -> str:
    if unbeaten := [entry for entry in group.entries if group.mark(entry) == "unbeaten"]:
        if len(unbeaten) == len(group.entries):
            return f"{STAR} No choice here is beaten on all counts."
        return f"{STAR} Nothing else beats {_names(unbeaten)} on all counts."
    return "No choice is marked, since fewer than two have a figure for every count."


def _answer_table(group: Group) -> list[Table]:
    rows = [_answer_row(group, entry) for entry in group.entries]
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


def _timed(estimate: Estimate | None) -> str | None:
    if estimate is None:
        return None
    return f"{format_seconds(estimate.value)} {margin_label(estimate.margin) or ''}".strip()


def _answer_row(group: Group, entry: Entry) -> TableRow:
    costs, scored = group.costs[entry], entry.scored
    share = costs.times.get("prefill_share")
    labelled = all(each.scored.accuracy.labelled for each in group.entries if each.scored)
    return {
        "engine": entry.model.info.get("engine"),
        "cold first token": _timed(costs.times.get("cold_seconds")),
        "warm first token": _timed(costs.times.get("warm_seconds")),
        "session time": _timed(costs.times.get("session_seconds")),
        "prefill share": rate_label(
            Rate(share.value, group.interval(entry, "prefill_share")) if share else None
        ),
        "headroom": known(costs.headroom_bytes, format_bytes),
        "peak": None if costs.headroom_bytes is not None else known(costs.peak_bytes, format_bytes),
        "largest window": known(group.values[entry].get("max_window_tokens")),
        "tool accuracy" if labelled else "tool agreement": rate_label(scored.arm.right) if scored else None,
        "n": f"{len(scored.scores):,}" if scored else None,
        "times": costs.timing,
        "memory": costs.memory,
    }


def sample_of(group: Group) -> str:
    """What the figures rest on, for a table's title or a plot's caption."""
    turns = max((costs.turns for costs in group.costs.values()), key=len)
    planned = max(sum(entry.model.session_turns.values()) for entry in group.entries)
    scored = [entry.scored for entry in group.entries if entry.scored]
    parts = []
    if turns:
        some = f"{len(turns):,} of {planned:,} turns" if len(turns) < planned else counted(planned, "turn")
        parts.append(f"{some} in {counted(len({session for session, _ in turns}), 'session')}")
    if scored:
        counts = {len(each.scores) for each in scored}
        unit = "model-labelled task" if scored[0].accuracy.labelled else "recorded decision"
        parts.append(("up to " if len(counts) > 1 else "") + counted(max(counts), unit))
    return f"Over {', and '.join(parts)}." if parts else ""


def _verdicts(group: Group) -> Iterator[str]:
    for entry in group.entries if len(group.entries) > 1 else ():
        if group.mark(entry) == "beaten":
            # The one with most sure leads makes the plainest case.
            leads = {other: group.leads[other, entry] for other in group.beaten_by(entry)}
            winner = max(leads, key=lambda other: sum(lead.sure for lead in leads[other].values()))
            sure = [COUNTS[count] for count, lead in leads[winner].items() if lead.sure]
            rest = "" if len(sure) == len(group.counts) else ", and no worse on the rest"
            yield f"{entry.label} is beaten by {winner.label}: better on {listed(sure)}{rest}."
        elif lacking := group.lacks(entry):
            yield f"{entry.label} is not judged, for lack of {listed([COUNTS[count] for count in lacking])}."
    for count in group.counts:
        if count not in SIZES and (sentence := _noise(group, count)):
            yield sentence


def _noise(group: Group, count: str) -> str:
    """Whether the best figure on a count is surely the best."""
    best = group.best(count)
    leads = {e: lead for e in group.entries if e is not best and (lead := group.leads[best, e].get(count))}
    untested = [entry for entry, lead in leads.items() if lead.margin is None]
    close = [
        entry
        for entry, lead in leads.items()
        if lead.margin is not None and not (lead.sure and lead.value > 0)
    ]
    if not leads:
        return ""
    sentence = f"Best {COUNTS[count]}: {best.label}"
    if not (untested or close):
        return f"{sentence}, beyond noise."
    if close:
        sentence += f". Its lead over {_names(close)} is within noise"
        if seen := max(leads[entry].detectable or 0 for entry in close):
            sentence += f" (a true gap of up to {min(100, math.ceil(100 * seen))} points could be missed)"
    if untested:
        cause = "one session gives no interval" if count == "accuracy" else "set repeats = 3 for intervals"
        sentence += f". Its lead over {_names(untested)} is untested: {cause}"
    return sentence + "."


def _caveats(group: Group) -> Iterator[str]:
    whose: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in group.entries:
        marks = [mark for model in entry.models.values() for mark in model.marks()]
        if gap := group.costs[entry].gap:
            marks.append(f"No times, since {gap}.")
        if entry.scored and entry.scored.accuracy.too_weak:
            guess = percent(entry.scored.accuracy.constant_guess)
            marks.append(
                f"Tool choice is under 25%, or not surely above the {guess} of always giving one answer."
            )
        for mark in dict.fromkeys(marks):
            whose[mark].append(entry)
    for mark, entries in whose.items():
        everyone = len(entries) == len(group.entries)
        yield mark if len(group.entries) == 1 else f"{'Every row' if everyone else _names(entries)}: {mark}"
    for setting in ("version", "device", "threads"):
        yield from _engine_differences(group, setting)


def _engine_differences(group: Group, setting: str) -> Iterator[str]:
    """These belong to the choice, but a reader would put their effect down to the model."""
    by_engine: defaultdict[str, defaultdict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in group.entries:
        info = entry.model.info
        if entry.timed and (value := (info.get("runtime") or info.get("server") or {}).get(setting)):
            by_engine[str(info.get("engine"))][str(value)].append(entry)
    for engine, values in by_engine.items():
        if len(values) > 1:
            each = "; ".join(f"{value} for {_names(entries)}" for value, entries in values.items())
            yield f"Times also reflect a difference in {engine}'s {setting}: {each}."


def _method(group: Group) -> str:
    scored = next((entry.scored for entry in group.entries if entry.scored), None)
    timed = any(costs.times for costs in group.costs.values())
    sources = {source for costs in group.costs.values() for source in (costs.timing or "").split()}
    sentences = [
        timed
        and "First-token times are means over the turns after a session's first, with nothing cached and "
        "with the cache kept. Session time is prefill and decoding, per session, with the cache kept.",
        "max_window_tokens" in group.counts
        and "The largest window is predicted for the memory budget, and is never beyond the model's own.",
        scored and f"{title_of(scored.accuracy)}.",
        scored and not scored.accuracy.labelled and "Agreement is not correctness.",
        any(group.interval(entry, count) for entry in group.entries for count in group.counts)
        and "Intervals are 95%"
        + (
            ", and those of derived times include their error against real replays."
            if "derived" in sources
            else "."
        ),
        len(group.entries) > 1
        and "A row is beaten when another is behind on no count and ahead beyond noise on one. Sizes within "
        f"{MEMORY_TIE:.0%} count as equal. Each pair is tested alone, so about one true tie in twenty can "
        "read as a difference.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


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
    return f"{figure} {'equal' if count in SIZES else 'untested' if lead.margin is None else 'noise'}"
