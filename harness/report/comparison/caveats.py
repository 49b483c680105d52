"""What a reader must know before trusting a row of a comparison."""

from collections import defaultdict
from collections.abc import Iterator

from harness.report.accuracy import MIN_BASELINE
from harness.report.comparison.entries import Entry, Scored, Timed, names_of
from harness.report.comparison.standing import Group
from harness.report.labels import counted
from harness.report.tables import percent
from harness.units import format_bytes


def caveats(group: Group) -> Iterator[str]:
    whose: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in group.entries:
        for mark in dict.fromkeys(_of_entry(group, entry)):
            whose[mark].append(entry)
    for mark, entries in whose.items():
        everyone = len(entries) == len(group.entries)
        yield mark if len(group.entries) == 1 else f"{'Every row' if everyone else names_of(entries)}: {mark}"
    if len({costs.clock for costs in group.costs.values() if costs.times}) > 1:
        yield (
            "Servers read each recorded reply again, may be timed from outside, and have their memory "
            "sampled. So times and memory are tested only between rows that were measured alike."
        )
    if budgets := group.unequal_budgets:
        yield (
            f"The memory budget went from {format_bytes(min(budgets))} to {format_bytes(max(budgets))}, so "
            "do not compare headroom or the largest window. --budget holds it still."
        )
    for setting in ("version", "device", "threads"):
        yield from _engine_differences(group, setting)


def _of_entry(group: Group, entry: Entry) -> Iterator[str]:
    for model in entry.models.values():
        yield from model.marks()
    if gap := group.costs[entry].gap:
        yield f"No times, since {gap}."
    elif entry.timed:
        yield from _of_times(entry.timed)
    if len(entry.models) > 1:
        yield f"Tool choice is from run {list(entry.models)[-1]}."
    if entry.scored:
        yield from _of_choices(entry.scored, entry in group.scored)


def _of_times(timed: Timed) -> Iterator[str]:
    rows = timed.rows(timed.kept, timed.cold)
    if len(failed := rows["outcome"][~rows["outcome"].isin(["ok", "overflow"])]):
        yield f"Left out: {counted(len(failed), 'failed request')} ({', '.join(sorted(set(failed)))})."
    cells = timed.model.run.cells
    if (cells["outcome"][cells["condition_id"] == timed.main] == "compaction_loop").any():
        yield "The times include compaction firing in a loop. Try a larger window."
    if timed.model.info.get("server") and (rows["kind"] == "summary").any():
        yield "Waits leave out the decoding of summaries, which is not timed on a server."


def _of_choices(scored: Scored, counts: bool) -> Iterator[str]:
    rows = scored.arm.rows
    unscored = rows["outcome"][~rows["decision"].isin(scored.scores)]
    causes = f" ({', '.join(sorted(set(unscored)))})" if len(unscored) else ""
    if not counts:
        yield f"No tool choice, since only {len(scored.scores):,} of its decisions were scored{causes}."
        return
    if causes:
        yield f"Left out: {counted(len(unscored), 'unscored decision')}{causes}."
    if scored.accuracy.too_weak:
        yield (
            f"Tool choice is under {MIN_BASELINE:.0%}, or not surely above the "
            f"{percent(scored.accuracy.constant_guess)} of always giving one answer."
        )


def _engine_differences(group: Group, setting: str) -> Iterator[str]:
    """These belong to the choice, but a reader would put their effect down to the model."""
    by_engine: defaultdict[str, defaultdict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in group.entries:
        info = entry.model.info
        if entry.timed and (value := (info.get("runtime") or info.get("server") or {}).get(setting)):
            by_engine[str(info.get("engine"))][str(value)].append(entry)
    for engine, values in by_engine.items():
        if len(values) > 1:
            each = "; ".join(f"{value} for {names_of(entries)}" for value, entries in values.items())
            yield f"Times also reflect a difference in {engine}'s {setting}: {each}."
