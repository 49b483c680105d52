"""A run folder as pandas data frames. Reading takes no lock, so it works while a run goes on."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import pandas as pd
from pandas.api.types import pandas_dtype

from harness.errors import UserError
from harness.results import files
from harness.results.rows import CellRow, CheckRow, ChoiceRow, ConditionValues, RecallRow, RequestRow, Row

MAX_RUN_DEPTH = 3
"""How many levels below a given folder a run folder is looked for."""

ROW_TABLES = ("cells", "requests", "checks", "choices", "recalls")
"""The frames of a `Run`."""
_ROW_TYPES = (CellRow, RequestRow, CheckRow, ChoiceRow, RecallRow)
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


def find_runs(paths: Iterable[Path]) -> list[Path]:
    """Each path is a run folder, its run.json, or a folder with run folders beneath it.

    They come in the order given, and by name within a folder. One that is reached twice counts once.
    """
    runs: dict[Path, Path] = {}
    for path in paths:
        for folder in _runs_at(path):
            read_info(folder)
            runs.setdefault(folder.resolve(), folder)
    if not runs:
        raise UserError("No run folder was given. Name the --out of a run.")
    return list(runs.values())


def _runs_at(path: Path) -> list[Path]:
    try:
        if path.is_file() and path.name.lower() == files.RUN_FILE:
            return [path.parent]
        if not path.exists():
            raise UserError(f"{path} is not a run folder: it does not exist. Name the --out of a run.")
        found = _runs_beneath(path, MAX_RUN_DEPTH) if path.is_dir() else []
    except OSError as error:
        raise files.unreadable(error.filename or path, error) from None
    if not found:
        below = f", nor has any folder up to {MAX_RUN_DEPTH} levels below it" if path.is_dir() else ""
        raise UserError(
            f"{path} is not a run folder: it has no {files.RUN_FILE}{below}. Name the --out of a run."
        )
    return found


def _runs_beneath(folder: Path, depth: int) -> list[Path]:
    if (folder / files.RUN_FILE).exists():
        return [folder]
    children = sorted(folder.iterdir()) if depth else []
    folders = (child for child in children if not child.name.startswith(".") and child.is_dir())
    return [run for child in folders for run in _runs_beneath(child, depth - 1)]


def read_run(path: Path) -> Run:
    # The version comes first, since a newer format's rows may not parse.
    return Run(read_info(path), *(_frame(path, row_type) for row_type in _ROW_TYPES))


def _fields(row_type: type[Row]) -> dict[str, Any]:
    return {name: hint for name, hint in get_type_hints(row_type).items() if not name.isupper()}


def _frame(path: Path, row_type: type[Row]) -> pd.DataFrame:
    hints = _fields(row_type)
    # Each record is let go as soon as it is parsed, which saves time as well as memory.
    rows = {key: tuple(map(record.get, hints)) for key, record in files.keyed_records(path, row_type)}
    try:
        frame = pd.DataFrame(list(rows.values()), columns=list(hints), dtype=object)
        frame = frame.astype({name: float for name, hint in hints.items() if hint in _NUMBERS})
    except (TypeError, ValueError, OverflowError):
        raise files.damaged(path / row_type.FILE) from None
    if frame.select_dtypes(float).abs().eq(math.inf).any(axis=None):
        raise files.damaged(path / row_type.FILE)
    labels = [name for name in (*row_type.KEY, "outcome") if name in hints and frame[name].dtype == object]
    if any(set(map(type, frame[name].tolist())) - {str} for name in labels if name != "condition"):
        raise files.damaged(path / row_type.FILE)
    frame["condition_id"] = pd.Series(list(map(condition_id, frame["condition"].tolist())), dtype=object)
    # A copy, or the columns of objects would keep alive the table of all values that they are views of.
    return frame.copy()


def joined(frames: Iterable[tuple[int | str, pd.DataFrame]]) -> pd.DataFrame:
    """Frames of one kind, each under its `run`. They are tidied as one, so that an axis has one type."""
    parts = [frame.assign(run=run)[["run", *frame.columns]] for run, frame in frames]
    return tidy(pd.concat(parts, ignore_index=True)) if parts else pd.DataFrame()


def tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """The public form of a `Run`'s frame: nullable types, NA for unknown, and no objects in cells.

    An object becomes a column FIELD_KEY for each key, such as `condition_cache`. The prefix keeps the
    `preamble_tokens` that was asked for apart from the one that was counted. `condition` stays, as text to
    group by, and `expected` as a list. A column that is no row's field is passed through.
    """
    hints = {name: hint for row_type in _ROW_TYPES for name, hint in _fields(row_type).items()}
    columns: dict[str, pd.Series] = {}
    for name in frame.columns.drop("condition_id"):
        column, hint = frame[name], hints.get(name)
        if name == "condition":
            columns[name] = frame["condition_id"].astype("string")
            columns |= _spread(name, column, absent=None)
        elif dict in _kinds(hint):
            # Such an object splits a whole into parts, so a part that it leaves out is nothing.
            columns |= _spread(name, column, absent=0)
        else:
            columns[name] = column if hint is None else nullable(column, hint)
    return pd.DataFrame(columns)


def nullable(column: pd.Series, hint: Any) -> pd.Series:
    """In the type that its field's annotation calls for, so that it is the same whatever is unknown."""
    kinds = _kinds(hint)
    if kinds & {list, dict}:
        return column
    if hint in _NUMBERS:
        whole = int in kinds and (column.dropna() % 1 == 0).all()
        return column.astype("Int64" if whole else "Float64")
    return column.astype("boolean" if bool in kinds else "string")


def _kinds(hint: Any) -> set[Any]:
    return {get_origin(kind) or kind for kind in (hint, *get_args(hint))}


def _spread(name: str, objects: pd.Series, absent: int | None) -> dict[str, pd.Series]:
    known = [value if isinstance(value, dict) else None for value in objects.tolist()]
    columns = {}
    for key in dict.fromkeys(key for value in known for key in value or ()):
        values = [None if value is None else value.get(key, absent) for value in known]
        kinds = set(map(type, values)) - {type(None)}
        dtype = "Int64" if kinds <= {int} else "Float64" if kinds <= {int, float} else "string"
        columns[f"{name}_{key}"] = pd.Series(values, index=objects.index, dtype=object).astype(
            pandas_dtype(dtype)
        )
    return columns
