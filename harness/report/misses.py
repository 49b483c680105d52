"""A run's wrong choices, for reading on the machine that made them."""

from pathlib import Path

from harness.errors import UserError
from harness.report.document import Paragraph, Table, to_text
from harness.report.labels import condition_label
from harness.results.folder import RunFolder
from harness.results.frames import read_info
from harness.results.misses import load_miss, misses_folder
from harness.results.rows import RIGHT, UNSCORED, ChoiceRow
from harness.units import printable


def describe_misses(run_dir: Path, number: int | None) -> str:
    """The numbered list, or the one with that number along with its prompt and output."""
    folder = RunFolder(run_dir, read_info(run_dir))
    if not (choices := folder.rows(ChoiceRow)):
        raise UserError(f'{run_dir} holds no tool choices. Add "tool_choice" to its scenario\'s measure.')
    misses = [row for row in choices if row.outcome not in RIGHT | UNSCORED]
    if number is None:
        rows = [_facts(row) for row in misses]
        if not rows:
            return "This run has no misses.\n"
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        shown = {
            name: column for name, column in columns.items() if name == "outcome" or len(set(column)) > 1
        }
        table = Table("Misses", {"number": [str(n) for n in range(1, len(rows) + 1)]}, shown)
        return to_text(
            [table, Paragraph(f"Add a number to read one. They are in {misses_folder(folder.info)}")]
        )
    if not 1 <= number <= len(misses):
        raise UserError(f"There is no miss {number}: {run_dir} has {len(misses):,}.")
    if not (saved := load_miss(folder.info, misses[number - 1])):
        raise UserError(
            f"That miss is not in {misses_folder(folder.info)}. Misses stay on the machine that ran them; "
            "run the scenario here with another --out."
        )
    facts = "\n".join(f"{name}: {value}" for name, value in _facts(misses[number - 1]).items())
    text = f"--- prompt ---\n{saved[0]}\n--- output ---\n{saved[1]}\n---\n{facts}"
    return "".join(f"{printable(line)}\n" for line in text.expandtabs().split("\n"))


def _facts(row: ChoiceRow) -> dict[str, str]:
    return {
        "model": row.model,
        "condition": condition_label(row.condition, row.condition),
        "arm": row.arm,
        "mode": row.mode,
        "decision": row.decision,
        "expected": ", ".join(row.expected) or "no call",
        "chosen": row.chosen or "-",
        "outcome": row.outcome + (f" ({row.detail})" if row.detail else ""),
    }
