"""The savings table, and what it means in words."""

from collections import Counter
from collections.abc import Sequence

from harness.report import choices, recall
from harness.report.accuracy import accuracies
from harness.report.document import Block, Bullets, Paragraph
from harness.report.durations import TimedRow, with_times
from harness.report.labels import counted, source_label, value_label, varied_axes
from harness.report.model import ModelResults
from harness.report.savings import Change, Saving, cost_name, savings
from harness.report.tables import condition_table, known, percent
from harness.results.rows import UNSCORED
from harness.units import format_bytes, format_seconds

UPPER_BOUND = "An upper bound looks at later turns, so no agent could save as much."
# A smaller change would be shown as 0%.
_VISIBLE = 0.005


def savings_blocks(model: ModelResults) -> list[Block]:
    found = savings(model)
    rows = with_times([_row(saving, model) for saving in found])
    if len({row["requests compared"] for row in rows} - {None}) == 1:
        rows = [row | {"requests compared": None} for row in rows]
    title = f"What each technique saves and costs{cost_source(model, found)}."
    table = condition_table(title, [saving.trial.condition for saving in found], rows)
    sentences = [
        f"{name} {sentence}"
        for name, saving in zip(_names_of(found), found, strict=True)
        for sentence in _findings(saving, model)
    ]
    return [*table, Bullets(sentences), Paragraph(" ".join(filter(None, _notes(model, found))))]


def _names_of(found: Sequence[Saving]) -> list[str]:
    conditions = [saving.trial.condition for saving in found]
    axes = varied_axes(conditions)
    return [
        ", ".join(("" if a == "variant" else f"{a} = ") + value_label(each[a]) for a in axes if a in each)
        for each in conditions
    ]


def cost_source(model: ModelResults, found: Sequence[Saving]) -> str:
    if model.timed:
        sources = source_label(source for saving in found for source in saving.trial.sources)
        return f" (times {sources or 'of unknown source'})"
    return " (prefill in tokens: nothing was timed)" if model.replays else ""


def upkeep_note(model: ModelResults) -> str:
    return "" if cost_name(model) == "prefill" else "Upkeep is generating summaries and computing embeddings."


def weaknesses(model: ModelResults, found: Sequence[Saving]) -> list[str]:
    recalls = found[0].baseline.answers.get("recall")
    of_choices = [
        choices.weakness_of(each).replace("the baseline", "at tool choice the baseline", 1)
        for each in accuracies(model)[:1]
    ]
    return [*of_choices, "" if recalls is None else recall.weakness_of(recalls)]


def _row(saving: Saving, model: ModelResults) -> TimedRow:
    trial, first, both = saving.trial, saving.is_baseline, saving.paired()
    cost, total = cost_name(model), float(both["ours"].sum(min_count=1))
    row: TimedRow = {
        "mean prompt saved": _saved(saving.mean_change),
        "peak prompt saved": _saved(saving.peak_change),
        cost: total if model.timed else known(total),
        f"{cost} change": None if first else _signed(saving.cost_change),
        "even from request": None if first else _even_label(saving.break_even),
        "requests compared": known(len(both) or None),
    }
    if first:
        row["mean prompt saved"] = known(saving.prompts["ours"].mean(), "of {:,.0f}".format)
        row["peak prompt saved"] = known(saving.peaks["ours"].mean(), "of {:,.0f}".format)
    for name, score in saving.scores.items():
        row[name] = choices.rate_label(score.rate) if first else _signed(score.change, "")
        if not (first or score.change):
            row[name] = f"{percent(score.rate.value)}, unpaired"
    if (facts := trial.answers.get("recall")) is not None:
        row["facts in prompt"] = f"{facts['in_prompt'].astype(bool).sum():,}/{len(facts):,}"
        row["invented"] = f"{(facts['outcome'] == 'invented').sum():,}"
    absent = trial.total("needed_tool_absent")
    calling = trial.total("calling_requests")
    row["needed tool absent"] = f"{absent:,.0f}/{calling:,.0f}" if absent else None
    return row | {"bound": "upper" if trial.upper_bound else None}


def _signed(change: Change | None, unit: str = "%") -> str | None:
    if change is None:
        return None
    points = round(100 * change.value)
    margin = "" if change.margin is None else f" ±{100 * change.margin:,.0f}"
    return (f"{points:+,}" if points else "0") + unit + margin


def _saved(change: Change | None) -> str | None:
    return (_signed(Change(-change.value, change.margin)) or "").removeprefix("+") if change else None


def _span(requests: Sequence[int], link: str) -> str:
    return link.join(map(str, sorted({min(requests), max(requests)})))


def _even_label(requests: list[int | None]) -> str | None:
    reached = [request for request in requests if request is not None]
    if not reached:
        return "never" if requests else None
    return _span(reached, "-") + (f" ({len(reached)}/{len(requests)})" if None in requests else "")


def _findings(saving: Saving, model: ModelResults) -> list[str]:
    """Each continues the condition's name."""
    trial, sentences = saving.trial, []
    ours, theirs = (set(t.turns.index[t.turns["overflows"]]) for t in (trial, saving.baseline))
    if saving.is_baseline:
        requests = counted(len(trial.turns), "request")
        said = f"is a baseline and overflows the window on {len(ours):,} of {requests}. No row's prefill"
        return [f"{said} includes those. A larger --window would compare them too."] if ours else []
    if rescued := len(theirs.intersection(trial.turns.index) - ours):
        sentences.append(
            f"fits {rescued:,} of the {counted(len(theirs), 'request')} that overflow without it."
        )
    if ours - theirs:
        sentences.append(
            f"overflows the window on {counted(len(ours - theirs), 'request')} that the baseline fits."
        )
    if dropped := int(trial.total("requests_dropped")):
        sentences.append(f"makes {counted(dropped, 'request')} needless, which count as free.")
    if seconds := trial.total("embedding_seconds"):
        memory = known(trial.cells["embedding_bytes"].max(), format_bytes)
        sentences.append(
            f"spends {format_seconds(seconds)} on embeddings, "
            + ("counted as upkeep" if model.timed else "not counted in its prefill")
            + (f", and needs {memory} more memory." if memory else ".")
        )
    return [*filter(None, [_trade(saving, model)]), *sentences]


def _trade(saving: Saving, model: ModelResults) -> str | None:
    window, cost = saving.mean_change, saving.cost_change
    if not (window and cost):
        return None
    if saving.prompts["ours"].equals(saving.prompts["theirs"]) and not saving.trial.total("requests_dropped"):
        prefilled = saving.paired("prefilled_tokens")
        if prefilled["ours"].equals(prefilled["theirs"]):
            return "changes no token count in these sessions."
    saves = window.value < -_VISIBLE
    if cost.value <= _VISIBLE:
        behind = saves and cost.value < 0 and saving.break_even.count(0) < len(saving.break_even)
        return f"saves tokens and prefill in all, but not at every point. {_even(saving)}" if behind else None
    price = f"{cost.value:.0%} more {f'{cost_name(model)} time' if model.timed else 'tokens to prefill'}"
    doubt = " (uncertain: its interval reaches zero)" if cost.margin and cost.margin >= cost.value else ""
    if not saves:
        return f"saves no tokens to speak of, and takes {price}{doubt}."
    return (
        f"saves tokens but costs time: prompts are {percent(-window.value)} shorter, for {price}{doubt}. "
        f"{_even(saving)} {_hit_rate(saving)}"
    )


def _even(saving: Saving) -> str:
    reached = [request for request in saving.break_even if request is not None]
    if not reached:
        return "It never breaks even in these sessions."
    never = saving.break_even.count(None)
    if max(reached) == 0:
        return f"It is never behind in {counted(len(reached), 'session')}, and ends behind in {never}."
    where = f" in {counted(len(reached), 'session')}, and never in {never}" if never else ""
    return f"It breaks even from request {_span(reached, ' to ')}{where}."


def _hit_rate(saving: Saving) -> str:
    if rates := saving.hit_rates:
        return (
            f"Derived from the tokens, it would pay if the baseline's cache hit rate were below "
            f"{percent(rates[1])}; here that is {percent(rates[0])}."
        )
    sent = saving.paired("sent_tokens").sum()
    if sent["ours"] >= sent["theirs"]:
        return "With its summaries it sends no fewer tokens, so no cache hit rate would make it pay."
    return "It prefills no more tokens, so the cache is not the cause."


def _unscored(model: ModelResults) -> str:
    outcomes = Counter([*model.run.choices["outcome"], *model.run.recalls["outcome"]])
    parts = [f"{outcomes[name]:,} {name}" for name in sorted(UNSCORED) if outcomes[name]]
    return f"Left out of the scores, in all rows together: {', '.join(parts)}." if parts else ""


def _notes(model: ModelResults, found: Sequence[Saving]) -> list[str]:
    scored = dict.fromkeys(name for saving in found for name in saving.scores)
    sessions = len({name for saving in found for name in saving.trial.prompts.index.get_level_values(0)})
    return [
        "Each row is compared with the baseline above it, whose row gives its own tokens and scores.",
        "The peak is the mean of the sessions' longest prompts.",
        "Prefill includes that of summary requests, and covers the requests that both completed. "
        "Requests count from 0; (3/4) means in three sessions of four."
        if model.replays
        else "Nothing was replayed, so prompt sizes are those of the scored prompts.",
        upkeep_note(model),
        f"Changes in {' and '.join(scored)} are paired differences, in points." if scored else "",
        "Agreement with the recording is not correctness." if any("agreement" in s for s in scored) else "",
        f"± is a 95% interval over {sessions:,} sessions, for each figure on its own. A change without "
        "one rests on a single session."
        if sessions > 1
        else "One session gives no interval.",
        UPPER_BOUND if any(saving.trial.upper_bound for saving in found) else "",
        "A replay scores the next reply, not whether the whole task would still succeed." if scored else "",
        _unscored(model),
        *weaknesses(model, found),
    ]
