"""Tables with a row for each condition."""

from collections.abc import Callable, Sequence
from itertools import chain

import pandas as pd

from harness.report.document import Columns, Table
from harness.report.labels import merge_alike, value_label, varied_axes
from harness.results.rows import ConditionValues

TableRow = dict[str, str | None]
"""Header to text. None is unknown, and a column with nothing known is left out."""


def known(value: float | None, to_text: Callable[[float], str] = "{:,.0f}".format) -> str | None:
    return None if value is None or pd.isna(value) else to_text(value)


def percent(share: float) -> str:
    """Never rounds to 0% or 100% from anything else, since those claim "none" and "all"."""
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def margin_label(margin: float | None) -> str | None:
    return known(margin, lambda value: f"±{value:.{1 if value < 0.1 else 0}%}")


def condition_table(
    title: str,
    conditions: Sequence[ConditionValues],
    rows: Sequence[TableRow],
    merge: bool = False,
    sparse: bool = False,
    every_axis: bool = False,
) -> list[Table]:
    """`merge` drops axes that change no number, and `sparse` rows without one. Empty if all is unknown."""
    axes = list(dict.fromkeys(chain(*conditions))) if every_axis else varied_axes(conditions)
    kept, positions = merge_alike(conditions, rows) if merge else (axes, list(range(len(rows))))
    if sparse:
        positions = [i for i in positions if any(rows[i].values())]
    if dropped := [axis for axis in axes if axis not in kept]:
        title += f" The same for every {' and '.join(dropped)}."
    keys = {axis: [value_label(conditions[i].get(axis)) for i in positions] for axis in kept}
    return table_of(title, keys, [rows[i] for i in positions])


def table_of(title: str, keys: Columns, rows: Sequence[TableRow]) -> list[Table]:
    """Empty if all is unknown."""
    headers = [name for name in max(rows, key=len, default={}) if any(row.get(name) for row in rows)]
    values = {name: [row.get(name) or "-" for row in rows] for name in headers}
    return [Table(title, keys, values)] if values else []
