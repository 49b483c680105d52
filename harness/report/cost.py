"""The summary's tables of time, memory and the window."""

import pandas as pd

from harness.report.document import Block, Paragraph, Table
from harness.report.durations import TimedRow, with_times
from harness.report.labels import counted, source_label, varied_axes
from harness.report.model import ModelResults
from harness.report.replay import Replay
from harness.report.tables import TableRow, condition_table, known, margin_label, percent
from harness.results.intervals import Estimate
from harness.units import format_bytes


def prefill_blocks(model: ModelResults) -> list[Block]:
    if not model.replays:
        return []
    planned_turns = sum(model.session_turns.values())
    baseline = model.replays.get(next(iter(model.conditions)))
    compared = baseline if len(model.conditions) > 1 else None
    timed_rows = [_prefill_row(replay, compared, model.timed) for replay in model.replays.values()]
    rows = dict(zip(model.replays, with_times(timed_rows), strict=True))

    title = f"Prefill for the whole replay of {counted(planned_turns, 'turn')}"
    sources = {row["source"] for row in rows.values()} if model.timed else {"in tokens: nothing was timed"}
    if len(sources) == 1:
        title += f" ({sources.pop()})"
        _drop(rows, "source")
    if all(row["shared"] == row["reused"] for row in rows.values()):
        _drop(rows, "shared")
    if all(row["turns in common"] in (None, row["turns done"]) for row in rows.values()):
        _drop(rows, "turns in common")
    if not any(row["load"] for row in rows.values()):
        _drop(rows, "ratio with load")
    partial = any(len(replay.turns) < planned_turns for replay in model.replays.values())
    if not partial:
        _drop(rows, "turns done")

    notes = [
        model.timed and "A wait is the load, any compaction and the prefill before a turn's first token.",
        any(row["95% interval"] for row in rows.values()) and "Intervals come from the repeats.",
        partial
        and "Totals cover only the turns done, so compare rows by their ratio alone, which is "
        "taken over the turns that both the row and the baseline completed.",
        _load_note(model.run.requests),
        baseline is None and "The baseline completed no turn, so nothing is compared with it.",
    ]
    title += ". The first row is the baseline." if len(model.conditions) > 1 else "."
    table = condition_table(title, [*model.conditions.values()], [rows.get(n, {}) for n in model.conditions])
    return [*table, Paragraph(" ".join(note for note in notes if note))]


def _drop(rows: dict[str, TableRow], header: str) -> None:
    for row in rows.values():
        row[header] = None


def _times(ratio: Estimate | None) -> str | None:
    return f"{ratio.value:.{3 if ratio.value < 0.1 else 2}f}x" if ratio else None


def _load_note(requests: pd.DataFrame) -> str | None:
    cached = requests["load_page_cached"][requests["load_seconds"].notna()].dropna()
    if cached.empty:
        return None
    amount = "Every" if cached.all() else "Not every" if cached.any() else "No"
    return f"{amount} load found its file already in the page cache."


def _share(part: "pd.Series[float]", whole: "pd.Series[float]") -> str | None:
    """Over the turns for which both are known."""
    both = part.notna() & whole.notna()
    total = whole[both].sum()
    return percent(part[both].sum() / total) if total else None


def _prefill_row(replay: Replay, baseline: Replay | None, timed: bool) -> TimedRow:
    turns, cost = replay.turns, replay.cost()
    ratio, common_turns = replay.cost_ratio(baseline) if baseline else (None, None)
    loaded_ratio = replay.with_load().cost_ratio(baseline.with_load())[0] if baseline else None
    waits = turns["wait_seconds"]
    repeats = len(replay.whole_repeats().columns)
    source = source_label(replay.sources()) or "source unknown"
    return {
        "turns done": known(len(turns)),
        "prefill" if timed else "tokens prefilled": float(cost.value) if timed else known(cost.value),
        "95% interval": margin_label(cost.margin),
        "ratio to baseline": _times(ratio),
        "ratio interval": margin_label(ratio.margin) if ratio and replay is not baseline else None,
        "turns in common": known(common_turns),
        "first wait": float(waits[turns.index.get_level_values("request") == 0].median()),
        "worst wait": float(waits.max(skipna=False)),
        "reused": _share(turns["reused_tokens"], turns["prompt_tokens"]),
        "shared": _share(turns["shared_tokens"], turns["prompt_tokens"]),
        "share of compute": _share(
            turns["prefill_seconds"], turns["prefill_seconds"] + turns["decode_seconds"]
        ),
        "load": float(turns["load_seconds"].sum(min_count=1)),
        "ratio with load": _times(loaded_ratio),
        "source": source + (f", {repeats} repeats" if repeats > 1 else ""),
    }


def accuracy_note(model: ModelResults) -> str:
    """How far derived times were from requests that were really replayed."""
    checks = model.run.checks[model.run.checks["measured_seconds"] > 0]
    noise = known(model.info.get("noise"), "{:.1%}".format)
    sentences = [f"The machine's own repeat noise: {noise}."] if noise else []
    if not checks.empty:
        errors = (checks["derived_seconds"] / checks["measured_seconds"] - 1).abs()
        total_error = checks["derived_seconds"].sum() / checks["measured_seconds"].sum() - 1
        sentences = [
            f"Derived times against {counted(len(checks), 'request')} really replayed: median error "
            f"{errors.median():.1%}, worst {errors.max():.1%}, error of the total {total_error:+.1%}.",
            *(sentences or ["The machine's own repeat noise is unknown."]),
        ]
    elif any("derived" in replay.sources() for replay in model.replays.values()):
        sentences.insert(0, "The derived times have not been checked against a real replay.")
    return " ".join(sentences)


def memory_blocks(model: ModelResults) -> list[Table]:
    done = model.memory_rows
    if done.empty:
        return []
    rows = {str(name): _memory_row(group) for name, group in done.groupby("condition_id")}
    title = "Memory"
    if len(sources := {row["source"] for row in rows.values()}) == 1:
        title += f" ({sources.pop()})"
        _drop(rows, "source")
    if all(row["most needed"] == row["peak"] for row in rows.values()):
        _drop(rows, "most needed")
    if all(row["turns done"] == known(sum(model.session_turns.values())) for row in rows.values()):
        _drop(rows, "turns done")
    if budget_bytes := model.info.get("budget_bytes"):
        title += f", against a budget of {format_bytes(budget_bytes)}"
        title += f" ({source})" if (source := model.info.get("budget_source")) else ""
    title += "."
    if any(row["requests left"] for row in rows.values()):
        title += " Requests left are derived, at a session's end."
    ordered = [rows.get(name, {}) for name in model.conditions]
    return condition_table(title, [*model.conditions.values()], ordered, merge=True)


def _memory_row(rows: pd.DataFrame) -> TableRow:
    turns = rows[rows["kind"] == "turn"]
    last = turns[turns["request"] == turns.groupby("session")["request"].transform("max")]
    return {
        "turns done": known(len(turns.drop_duplicates(["session", "request"]))),
        "peak": known(rows["peak_bytes"].max(), format_bytes),
        "most needed": known(rows["needed_bytes"].max(), format_bytes),
        "least headroom": known(rows["headroom_bytes"].min(), format_bytes),
        "requests left": known(last["requests_left"].min()),
        "source": source_label(rows["memory"]) or "source unknown",
    }


def reserve_blocks(model: ModelResults) -> list[Table]:
    cells = model.run.cells.dropna(subset="reserve_tokens")
    rows = {str(name): _reserve_row(group) for name, group in cells.groupby("condition_id")}
    if all(row["sessions"] == known(len(model.session_turns)) for row in rows.values()):
        _drop(rows, "sessions")
    if "reserve_tokens" in varied_axes([*model.conditions.values()]):
        _drop(rows, "reserve")
    title = "The reserve. Counts are sums over sessions, and the usable window is the smallest, in tokens."
    ordered = [rows.get(name, {}) for name in model.conditions]
    return condition_table(title, [*model.conditions.values()], ordered, merge=True)


def _reserve_row(cells: pd.DataFrame) -> TableRow:
    return {
        "sessions": known(cells["compactions"].count()),
        "reserve": known(cells["reserve_tokens"].max()),
        "usable window": known(cells["usable_tokens"].min()),
        "compactions": known(cells["compactions"].sum(min_count=1)),
        "replies over the reserve": known(cells["replies_over_reserve"].sum(min_count=1)),
        "replies that would not fit": known(cells["replies_not_fitting"].sum(min_count=1)),
    }
