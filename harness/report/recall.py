"""What became of the planted facts, by condition."""

import pandas as pd

from harness.report.choices import rate_label
from harness.report.document import Block, Paragraph
from harness.report.model import ModelResults
from harness.report.tables import TableRow, condition_table, percent
from harness.results.paired import rate

_ANSWERS = ["recalled", "fetched_again", "admitted_unknown", "invented", "no_answer"]
_MIN_BASELINE = 0.25


def answered(recalls: pd.DataFrame) -> pd.DataFrame:
    """By session and probe, with a `score` and the `cluster` that it is not independent of."""
    rows = recalls[recalls["outcome"].isin(_ANSWERS)]
    rows = rows.assign(score=(rows["outcome"] == "recalled").astype(float), cluster=rows["session"])
    return rows.set_index(["session", "probe"])


def weakness_of(rows: pd.DataFrame) -> str:
    """`rows` are a baseline's answers."""
    present = rows["score"][rows["in_prompt"].astype(bool)]
    if present.empty or present.mean() >= _MIN_BASELINE:
        return ""
    calls = (rows["outcome"] == "fetched_again").mean()
    why = f" (it calls a tool for {percent(calls)} of the questions)" if calls else ""
    return (
        f"Warning: the baseline recalls only {percent(present.mean())} of the facts that are in its prompt"
        f"{why}, so recall says little here. Go by the share of facts in the prompt, or use a stronger model."
    )


def recall_blocks(model: ModelResults) -> list[Block]:
    recalls, planned = model.run.recalls, list(model.conditions.values())
    if recalls.empty:
        wanted = "recall" in model.measures
        return [Paragraph("No recall was recorded.")] if wanted else []

    def rank(rows: pd.DataFrame) -> int:
        asked = rows["condition"].iloc[0].items()
        return next((i for i, each in enumerate(planned) if asked <= each.items()), len(planned))

    groups = sorted((rows for _, rows in recalls.groupby("condition_id")), key=rank)
    unscored = sorted(set(recalls["outcome"]) - set(_ANSWERS))
    conditions = [rows["condition"].iloc[0] for rows in groups]
    note = (
        "In prompt counts the facts that the steps left there. Intervals are 95%, over sessions, so one "
        f"session gives none. {weakness_of(answered(groups[0]))}"
    )
    table = condition_table("Recall of planted facts.", conditions, [_row(g, unscored) for g in groups])
    return [*table, Paragraph(note.strip())]


def _row(rows: pd.DataFrame, unscored: list[str]) -> TableRow:
    scored, counts = answered(rows), rows["outcome"].value_counts()
    recall = rate(scored["score"].tolist(), scored["cluster"].tolist()) if len(scored) else None
    return {
        "n": f"{len(scored):,}",
        "in prompt": f"{scored['in_prompt'].astype(bool).sum():,}",
        "recall": rate_label(recall),
        **{name: f"{counts.get(name, 0):,}" for name in _ANSWERS},
        **{f"unscored: {name}": f"{counts.get(name, 0):,}" for name in unscored},
    }
