"""Tool choice in words and tables."""

import math
from collections import Counter

from harness.report.accuracy import MIN_BASELINE, SCORED, Accuracy, Arm, Comparison, accuracies
from harness.report.document import Block, Paragraph
from harness.report.labels import condition_label, counted, unfinished_label
from harness.report.model import ModelResults
from harness.report.tables import TableRow, condition_table, known, percent
from harness.results.intervals import LEVEL
from harness.results.paired import POWER, Difference, Rate

_MODES = {"generate": "free generation", "probability": "probability mode"}
_DETAILS = {
    "plain_text": "call in plain text",
    "prose_limit": "stopped in prose",
    "tool_absent": "needed tool absent",
}
_GUESSING = (
    "Equivalent twins make more of the list right, so even a model that guesses does better with them than "
    "with their control. Read both comparisons."
)


def title_of(accuracy: Accuracy) -> str:
    subject = "accuracy on model-labelled tasks" if accuracy.labelled else "agreement with the recording"
    return f"Tool choice, {_MODES[accuracy.mode]}: {subject}"


def meaning_of(accuracy: Accuracy) -> str:
    sentences = [
        "" if accuracy.labelled else "Agreement with the recording is not correctness.",
        "Figures are mean probabilities of a tool's name once a call is opened; arguments are not checked."
        if accuracy.mode == "probability"
        else "",
        "Right is exact or twin.",
        "The control (unrelated) has as many other tools and tokens in the twins' place."
        if any(arm.name == "unrelated" for arm in accuracy.arms)
        else "",
    ]
    return " ".join(filter(None, sentences))


def weakness_of(accuracy: Accuracy) -> str:
    if not accuracy.too_weak:
        return ""
    return (
        "Warning: the baseline is too weak for these comparisons to mean much. It is under "
        f"{MIN_BASELINE:.0%}, or not surely above the {percent(accuracy.constant_guess)} that always giving "
        "one answer would score."
    )


def no_control_cause(model: ModelResults) -> str:
    """A run skips a control that it cannot build, and leaves no row for it."""
    unreached = "the run has not reached it, or " if unfinished_label(model.run.info) else ""
    return (
        f"{unreached}the catalogue has too few unrelated tools to stand for so many twins. "
        "An effect there may come from the longer list alone."
    )


def _missing_controls(model: ModelResults, accuracy: Accuracy) -> str:
    names = [condition_label(arm.condition, arm.condition) or "these twins" for arm in accuracy.uncontrolled]
    return f"No control for {'; '.join(names)}: {no_control_cause(model)}" if names else ""


def rate_label(rate: Rate | None) -> str | None:
    if rate is None:
        return None
    return percent(rate.value) + (
        "" if not rate.interval else " ({:.0f}-{:.0f})".format(*(100 * x for x in rate.interval))
    )


def difference_label(difference: Difference) -> str:
    """In percentage points."""
    value, margin = 100 * difference.value, 100 * (difference.margin or 0)
    span = f" ({max(-100, value - margin):+.1f} to {min(100, value + margin):+.1f})" if margin else ""
    return f"{value:+.1f}{span}"


def verdict_of(difference: Difference) -> str:
    if difference.detectable is None:
        return "untested: one session"
    if difference.found:
        return "better" if difference.value > 0 else "worse"
    if difference.detectable >= 1:
        return "too little data to see any effect"
    return f"no detectable effect (could see {math.ceil(100 * difference.detectable)})"


def choice_blocks(model: ModelResults) -> list[Block]:
    found = accuracies(model)
    if not found and "tool_choice" in model.measures:
        return [Paragraph("No tool choice was recorded.")]
    return [block for accuracy in found for block in _blocks(model, accuracy)]


def _blocks(model: ModelResults, accuracy: Accuracy) -> list[Block]:
    arms, comparisons = accuracy.arms, accuracy.comparisons
    seen = {name for arm in arms for name, total in arm.outcomes.items() if total}
    unscored = sorted({name for arm in arms for name in arm.rows["outcome"]} - set(SCORED))
    rows = [
        _arm_row(arm, accuracy, [n for n in (*SCORED, "unresolved") if n in seen], unscored) for arm in arms
    ]
    unit = "task" if accuracy.labelled else "session"
    clusters = len({name for arm in arms for name in arm.scored["cluster"]})
    notes = [
        meaning_of(accuracy),
        f"Intervals are 95%, over {counted(clusters, unit)}."
        if clusters > 1
        else f"One {unit} gives no interval, since its decisions are not independent.",
        "Rows with another n were scored on other decisions."
        if len({len(a.scored) for a in arms} - {0}) > 1
        else "",
        _missing_controls(model, accuracy),
        weakness_of(accuracy),
    ]
    blocks: list[Block] = [
        *condition_table(f"{title_of(accuracy)}.", accuracy.labels, rows),
        Paragraph(" ".join(filter(None, notes))),
    ]
    if comparisons:
        labels = [each.arm.condition | {"against": each.against} for each in comparisons]
        title = f"Paired differences in the share right, in points ({_MODES[accuracy.mode]})."
        blocks += condition_table(title, labels, list(map(_comparison_row, comparisons)), every_axis=True)
    if any(each.against == "control" and each.difference.found for each in comparisons):
        blocks.append(Paragraph(_GUESSING))
    if any(each.difference.margin for each in comparisons):
        blocks.append(
            Paragraph(
                f"These intervals hold for {counted(len(comparisons), 'comparison')} at once, at "
                f'{1 - LEVEL:.0%}. "Could see" is the smallest true difference that this run would find '
                f"{POWER:.0%} of the time."
            )
        )
    return blocks


def _arm_row(arm: Arm, accuracy: Accuracy, outcomes: list[str], unscored: list[str]) -> TableRow:
    count, every, details = len(arm.scored), Counter(arm.rows["outcome"]), Counter(arm.scored["detail"])
    row: TableRow = {
        "prompt tokens": known(arm.rows["prompt_tokens"].mean()),
        "n": f"{count:,}",
        "right": rate_label(arm.right),
    }
    for name in outcomes:
        total = arm.outcomes.get(name, 0)
        row[name] = (
            f"{total:,.0f}"
            if accuracy.mode == "generate"
            else known(total / count if count else None, percent)
        )
    row |= {label: known(details[name] or None) for name, label in _DETAILS.items()}
    return row | {f"unscored: {name}": f"{every[name]:,}" for name in unscored}


def _comparison_row(comparison: Comparison) -> TableRow:
    change = comparison.difference
    return {
        "pairs": f"{change.pairs:,}",
        "tokens": f"{round(comparison.added_tokens):+,}",
        "difference": difference_label(change),
        "verdict": verdict_of(change),
    }
