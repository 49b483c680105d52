"""Tool choices, counted by condition."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from harness.report.document import Block, Paragraph
from harness.report.model import ModelResults
from harness.report.tables import TableRow, condition_table, percent
from harness.results.intervals import wilson_interval
from harness.results.rows import UNSCORED, ChoiceOutcome, ConditionValues

SCORED: list[str] = [outcome for outcome in get_args(ChoiceOutcome) if outcome not in UNSCORED]
MEANING = "Agreement with the recording is not correctness. A twin is its own outcome, not an error."


@dataclass(frozen=True)
class Tally:
    condition: ConditionValues
    """With `mode` and `arm` as two more axes."""
    outcomes: Counter[str]
    scored_decisions: frozenset[str]

    @property
    def scored(self) -> int:
        return len(self.scored_decisions)


def tallies(model: ModelResults) -> list[Tally]:
    """In the plan's order. A choice's condition holds only some of the plan's axes."""
    planned = list(model.conditions.values())
    ranked = []

    for (_, mode, arm), rows in model.run.choices.groupby(["condition_id", "mode", "arm"], sort=False):
        condition = rows["condition"].iloc[0]
        rank = next((i for i, each in enumerate(planned) if condition.items() <= each.items()), len(planned))
        scored = frozenset(rows["decision"][rows["outcome"].isin(SCORED)])
        ranked.append((rank, Tally(condition | {"mode": mode, "arm": arm}, Counter(rows["outcome"]), scored)))
    return [tally for _, tally in sorted(ranked, key=lambda pair: pair[0])]


def unlike_decisions_note(counts: list[Tally]) -> str:
    if len({tally.scored_decisions for tally in counts if tally.scored}) < 2:
        return ""
    return "The rows were not all scored on the same decisions, so they are not strictly comparable."


def choice_blocks(model: ModelResults) -> list[Block]:
    counts = tallies(model)
    if not counts:
        wanted = "tool_choice" in ((model.run.info.get("scenario") or {}).get("measure") or [])
        return [Paragraph("No tool choice was recorded.")] if wanted else []
    seen = {outcome for tally in counts for outcome in tally.outcomes}
    rows = [_row(tally, seen) for tally in counts]
    note = (
        f"{MEANING} Shares are of the n scored decisions. Intervals are 95% Wilson intervals, which treat "
        f"decisions as independent; no difference between rows is tested. {unlike_decisions_note(counts)}"
    )
    title = "Tool choice: agreement with the recording."
    return [*condition_table(title, [tally.condition for tally in counts], rows), Paragraph(note)]


def _rate(successes: int, trials: int) -> str | None:
    if not trials:
        return None
    low, high = wilson_interval(successes, trials)
    return f"{percent(successes / trials)} ({low * 100:.0f}-{high * 100:.0f})"


def _row(tally: Tally, seen: set[str]) -> TableRow:
    outcomes = tally.outcomes
    row: TableRow = {"n": f"{tally.scored:,}", "exact share": _rate(outcomes["exact"], tally.scored)}
    if "twin" in seen:
        row["exact or twin"] = _rate(outcomes["exact"] + outcomes["twin"], tally.scored)
    row |= {name: f"{outcomes[name]:,}" for name in SCORED if name in seen or name == "exact"}
    return row | {f"unscored: {name}": f"{outcomes[name]:,}" for name in sorted(seen - set(SCORED))}
