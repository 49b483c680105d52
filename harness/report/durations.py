"""Times that are read side by side, in one unit."""

import math
from collections.abc import Callable, Iterable, Sequence

from harness.report.tables import TableRow, known
from harness.units import format_seconds

TimedRow = dict[str, str | float | None]
"""A table's row whose floats are seconds."""


def seconds_format(times_seconds: Iterable[float]) -> Callable[[float], str]:
    """The unit that all would have alone. Failing that, minutes if all are long, and otherwise seconds."""
    units = {format_seconds(each).split()[-1] for each in times_seconds if not math.isnan(each)}
    if len(units) < 2:
        return format_seconds
    if units == {"min", "h"}:
        return lambda seconds: f"{seconds / 60:,.1f} min"
    return lambda seconds: f"{seconds:,.{3 if seconds < 1 else 2 if seconds < 10 else 1}f} s"


def with_times(rows: Sequence[TimedRow]) -> list[TableRow]:
    formats = {
        header: seconds_format(cell for row in rows if isinstance(cell := row.get(header), float))
        for header in {header for row in rows for header in row}
    }
    return [
        {
            header: cell if cell is None or isinstance(cell, str) else known(cell, formats[header])
            for header, cell in row.items()
        }
        for row in rows
    ]
