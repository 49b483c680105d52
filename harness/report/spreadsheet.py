"""Data frames as CSV in which a spreadsheet finds no formula."""

import json
import re
from typing import Any

import pandas as pd

from harness.units import printable

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Where the list separator is a semicolon, Excel starts a new cell at each one, even between quotes.
_FORMULA_AFTER_SEMICOLON = re.compile(rf';(?=[\s"]*{_FORMULA.pattern})')


def to_csv(frame: pd.DataFrame) -> str:
    """Unknown is empty, and an object or a list becomes JSON."""
    safe = pd.DataFrame({number: _cells(column) for number, (_, column) in enumerate(frame.items())})
    safe.columns = pd.Index([_text(str(name)) for name in frame.columns])
    # Without the byte-order mark Excel reads UTF-8 as the local code page.
    return "\ufeff" + safe.to_csv(index=False, lineterminator="\n")


def _cells(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if pd.api.types.is_numeric_dtype(column):
        # A count that may be unknown is held as a float, and is still written without a point.
        return column.convert_dtypes()
    cells = column.tolist()
    texts = {cell: _text(cell) for cell in {cell for cell in cells if isinstance(cell, str)}}
    return pd.Series(
        [texts[cell] if isinstance(cell, str) else _other(cell) for cell in cells], column.index, object
    )


def _other(cell: Any) -> Any:
    if isinstance(cell, dict | list | tuple):
        return _text(json.dumps(cell, ensure_ascii=False, default=str))
    return cell if pd.api.types.is_scalar(cell) else _text(str(cell))


def _text(text: str) -> str:
    """Tabs and line breaks are spelled out, and an apostrophe goes before what would start a formula."""
    shown = _FORMULA_AFTER_SEMICOLON.sub(";'", printable(text))
    return "'" + shown if _FORMULA.match(shown) else shown
