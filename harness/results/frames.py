"""A run folder as pandas data frames. Reading takes no lock, so it works while a run goes on."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import pandas as pd

from harness.errors import UserError
from harness.results import files
from harness.results.rows import CellRow, CheckRow, ChoiceRow, ConditionValues, RecallRow, RequestRow, Row

_NUMBERS = (int, float, int | None, float | None)


@dataclass(frozen=True)
class Run:
    """Each frame has a column for every field of its row, even when the file is absent.

    Numbers are floats, with NaN for unknown. `condition_id` is `condition` as text, to group by.
    """

    info: dict[str, Any]
    cells: pd.DataFrame
    requests: pd.DataFrame
    checks: pd.DataFrame
    choices: pd.DataFrame
    recalls: pd.DataFrame


def condition_id(condition: ConditionValues) -> str:
    return _condition_text(frozenset(condition.items()))


@cache
def _condition_text(items: frozenset[tuple[str, int | str]]) -> str:
    return json.dumps(dict(items), sort_keys=True)


def read_info(path: Path) -> dict[str, Any]:
    info = None if path.is_file() else files.read_info(path)
    if info is None:
        raise UserError(f"{path} is not a run folder: it has no {files.RUN_FILE}. Name the --out of a run.")
    return info


def read_run(path: Path) -> Run:
    frames = (_frame(path, row_type) for row_type in (CellRow, RequestRow, CheckRow, ChoiceRow, RecallRow))
    return Run(read_info(path), *frames)


def _frame(path: Path, row_type: type[Row]) -> pd.DataFrame:
    records = files.read_records(path, row_type)
    try:
        columns = {
            name: pd.Series(
                [record.get(name) for record in records], dtype=float if hint in _NUMBERS else object
            )
            for name, hint in get_type_hints(row_type).items()
            if not name.isupper()
        }
    except (TypeError, ValueError):
        raise files.damaged(path / row_type.FILE) from None
    labels = {*row_type.KEY, "outcome"} & columns.keys() - {"condition", "request", "repeat", "reused_tokens"}
    if any(type(value) is not str for name in labels for value in columns[name]):
        raise files.damaged(path / row_type.FILE)
    columns["condition_id"] = pd.Series(
        [condition_id(record["condition"]) for record in records], dtype=object
    )
    return pd.DataFrame(columns)
