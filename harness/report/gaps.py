"""What a run did not measure, and why."""

from collections import defaultdict

from harness.report.document import Block, Bullets, Paragraph, Table
from harness.report.labels import condition_label, merge_alike
from harness.report.model import ModelResults
from harness.report.tables import TableRow, condition_table

_CELL_OUTCOMES = {
    "cannot_build": "could not be built",
    "no_room": "leaves no room",
    "compaction_loop": "compacts in a loop",
    "over_budget": "skipped, since it is predicted over the memory budget",
}
_REPLAYED = ["ok", "compaction_loop"]


def cell_blocks(model: ModelResults) -> list[Block]:
    """Names each faulty cell by the axes that matter to the fault."""
    faults: dict[str, dict[str, str]] = defaultdict(dict)
    for cell in model.run.cells[model.run.cells["outcome"] != "ok"].to_dict("records"):
        fault = f"{_CELL_OUTCOMES.get(cell['outcome'], cell['outcome'])}: {cell['reason'] or ''}"
        faults[cell["session"]][cell["condition_id"]] = fault.strip(": ")
    conditions = list(model.conditions.values())
    sessions_by_fault: dict[tuple[str, str], list[str]] = defaultdict(list)
    for session, by_condition in faults.items():
        results = [by_condition.get(name, "") for name in model.conditions]
        axes, positions = merge_alike(conditions, results)
        for i in positions:
            if results[i]:
                place = condition_label(conditions[i], axes) or "Every condition"
                sessions_by_fault[place, results[i]].append(session)
    items = []
    for (place, fault), sessions in sessions_by_fault.items():
        everywhere = len(sessions) > 1 and set(sessions) == set(model.session_turns)
        items.append(f"{place}, in {'every session' if everywhere else ', '.join(sessions)}: {fault}")
    return [Paragraph("Cells with a problem:"), Bullets(items)] if items else []


def request_blocks(model: ModelResults) -> list[Table]:
    requests, cells = model.run.requests, model.run.cells
    measures = model.measures
    if requests.empty and not {"cost", "tokens"} & set(measures):
        return []
    failed = requests[requests["outcome"] != "ok"].drop_duplicates(
        ["condition_id", "session", "request", "kind", "outcome"]
    )
    failures = failed.groupby(["condition_id", "outcome"]).size().to_dict()
    turns = requests[requests["kind"] == "turn"].groupby(["condition_id", "session"])
    saved = turns["request"].nunique().to_dict()
    skipped = cells[~cells["outcome"].isin(_REPLAYED)]
    dropped = cells.groupby(["condition_id", "session"])["requests_dropped"].sum().astype(int).to_dict()
    excused = set(zip(skipped["condition_id"], skipped["session"], strict=True))

    counts = {
        outcome: [failures.get((name, outcome), 0) for name in model.conditions]
        for outcome in sorted(set(failed["outcome"]))
    }
    counts["missing"] = [
        sum(
            planned - saved.get((name, session), 0) - dropped.get((name, session), 0)
            for session, planned in model.session_turns.items()
            if (name, session) not in excused
        )
        for name in model.conditions
    ]
    rows: list[TableRow] = [
        {outcome: f"{column[i]:,}" if column[i] else None for outcome, column in counts.items()}
        for i in range(len(model.conditions))
    ]
    title = "Requests that failed in any repeat, or have no row."
    return condition_table(title, [*model.conditions.values()], rows, merge=True, sparse=True)
