"""What a group of a comparison shows, in words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from harness.report.choices import title_of
from harness.report.comparison.entries import Entry
from harness.report.comparison.standing import COUNTS, MEMORY_TIE, SIZES, Group
from harness.report.labels import counted, listed
from harness.report.tables import percent

STAR = "★"


def _names(entries: Iterable[Entry]) -> str:
    return listed([entry.label for entry in entries])


def headline(group: Group) -> str:
    if unbeaten := [entry for entry in group.entries if group.mark(entry) == "unbeaten"]:
        if len(unbeaten) == len(group.entries):
            return f"{STAR} No choice here is beaten on all counts."
        return f"{STAR} Nothing else beats {_names(unbeaten)} on all counts."
    return "No choice is marked, since fewer than two have a figure for every count."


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


def verdicts(group: Group) -> Iterator[str]:
    for entry in group.entries if len(group.entries) > 1 else ():
        if group.mark(entry) == "beaten":
            yield _defeat(group, entry)
        elif lacking := group.lacks(entry):
            yield f"{entry.label} is not judged, for lack of {listed([COUNTS[count] for count in lacking])}."
    for count in group.counts:
        if count not in SIZES and (sentence := _noise(group, count)):
            yield sentence


def _defeat(group: Group, entry: Entry) -> str:
    # The one with the most sure leads makes the plainest case.
    leads = {other: group.leads[other, entry] for other in group.beaten_by(entry)}
    winner = max(leads, key=lambda other: sum(lead.sure for lead in leads[other].values()))
    sure = [COUNTS[count] for count, lead in leads[winner].items() if lead.sure]
    unsure = [COUNTS[count] for count, lead in leads[winner].items() if not (lead.sure or count in SIZES)]
    rest = f" No sure difference in {listed(unsure)}." if unsure else ""
    return f"{entry.label} is beaten by {winner.label}, on {listed(sure)}.{rest}"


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


def caveats(group: Group) -> Iterator[str]:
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


def method(group: Group) -> str:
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
