"""What a group of a comparison shows, in words."""

import math
from collections.abc import Iterator

from harness.report.choices import title_of
from harness.report.comparison.entries import Entry, baseline_axes, names_of
from harness.report.comparison.standing import COUNTS, DRIFT_TIE, SIZES, Group
from harness.report.labels import condition_label, counted, listed

STAR = "★"


def headline(group: Group) -> str:
    if unbeaten := [entry for entry in group.entries if group.mark(entry) == "unbeaten"]:
        if len(unbeaten) == len(group.entries):
            return f"{STAR} No choice here is beaten on all counts."
        return f"{STAR} Nothing else beats {names_of(unbeaten)} on all counts."
    return "No choice is marked, since fewer than two have a figure for every count."


def sample_of(group: Group) -> str:
    """What the figures rest on, for a table's title or a plot's caption."""
    turns = max((costs.turns for costs in group.costs.values()), key=len)
    scored = list(group.scored.values())
    parts = []
    if turns:
        planned = max(sum(entry.model.session_turns.values()) for entry in group.entries if entry.timed)
        some = f"{len(turns):,} of {planned:,} turns" if len(turns) < planned else counted(planned, "turn")
        parts.append(f"{some} in {counted(len({session for session, _ in turns}), 'session')}")
    if scored:
        counts = {len(each.scores) for each in scored}
        unit = "model-labelled task" if scored[0].accuracy.labelled else "recorded decision"
        parts.append(("up to " if len(counts) > 1 else "") + counted(max(counts), unit))
    axes = {a: value for e in group.entries for a, value in baseline_axes(e.model).items() if a != "cache"}
    under = f", with {condition_label(axes, axes)}" if axes else ""
    return f"Over {', and '.join(parts)}{under}." if parts else ""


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
    close = [entry for entry, lead in leads.items() if lead.margin is not None and not lead.sure]
    if not leads:
        return ""
    sentence = f"Best {COUNTS[count]}: {best.label}"
    if not (untested or close):
        return f"{sentence}, beyond noise."
    if close:
        sentence += f". Within noise of it: {names_of(close)}"
        if seen := max(leads[entry].detectable or 0 for entry in close):
            sentence += f" (a true gap of up to {min(100, math.ceil(100 * seen))} points could be missed)"
    if untested:
        sentence += (
            f". Its lead over {names_of(untested)} is untested{_why_untested(count, [best, *untested])}"
        )
    return sentence + "."


def _why_untested(count: str, entries: list[Entry]) -> str:
    if count == "accuracy":
        return ": one session gives no interval"
    unrepeated = any(entry.model.scenario.get("repeats", 1) < 2 for entry in entries)
    return ": set repeats = 3 for intervals" if unrepeated else ""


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
        and "A row is beaten when another is behind on no count and ahead beyond noise on one. Each pair is "
        "tested alone, so a true tie can now and then read as a difference.",
        len(group.entries) > 1
        and timed
        and "Models are timed one after another, and intervals do not hold the machine's drift between them, "
        f"so times within {DRIFT_TIE:.0%} always count as noise.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)
