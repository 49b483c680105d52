import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness.report.spreadsheet import to_csv
from harness.units import printable

NAMES = st.text(min_size=1) | st.text(st.sampled_from('=+-@\t\r\n ,;"1a\x00模'), min_size=1)


def rows_of(frame, delimiter=","):
    return list(
        csv.reader(io.StringIO(to_csv(frame).removeprefix("\ufeff"), newline=""), delimiter=delimiter)
    )


@given(NAMES)
@example("=1+1")
@example("  @SUM(A1)")
@example("\t=1")
@example("-5")
@example('a;"=1+1";')
def test_any_name_stays_text(name):
    frame = pd.DataFrame({name: [name], "n": [1], "again": pd.Series([name], dtype="category")})
    header, row = rows_of(frame)
    assert header[0] == row[0] == row[-1]
    assert row[0].replace("'", "") == printable(name).replace("'", "")
    for delimiter in ",;":
        cells = [cell for row in rows_of(frame, delimiter) for cell in row]
        assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r")) for cell in cells)


@given(st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
@pytest.mark.filterwarnings("error")
def test_numbers_stay_numbers(numbers):
    frame = pd.DataFrame(
        {"typed": pd.Series(numbers, dtype=float), "mixed": pd.Series(numbers, dtype=object)}
    )
    assert [[float(cell) if cell else None for cell in row] for row in rows_of(frame)[1:]] == [
        [number, number] for number in numbers
    ]


def test_nested_values_become_json():
    frame = pd.DataFrame(
        {
            "condition": [{"cache": "=warm"}, None, ["a", "b"]],
            "tokens": [837, np.nan, -1],
        },
        index=[7, 7, 2],
    )
    assert rows_of(frame) == [
        ["condition", "tokens"],
        ['{"cache": "=warm"}', "837"],
        ["", ""],
        ['["a", "b"]', "-1"],
    ]


def test_pandas_reads_it_back():
    frame = pd.DataFrame({"model": ["模型, one", 'b "c"'], "seconds": [-0.1, np.nan], "best": [True, False]})
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(to_csv(frame).encode())), frame)


def test_a_table_of_no_rows_keeps_its_header():
    assert rows_of(pd.DataFrame(columns=["name", "tokens"])) == [["name", "tokens"]]
