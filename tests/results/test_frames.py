import codecs
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UserError
from harness.results.folder import RunFolder
from harness.results.frames import condition_id, find_runs, read_run, tidy
from tests.results.synthetic import cell, choice, request


def written(path, *rows):
    with RunFolder.open(path, {}, {}) as folder:
        folder.append(*rows)
    return path


def test_a_run_in_progress_reads_as_frames(tmp_path):
    with RunFolder.open(tmp_path, {}, {"title": "T"}) as folder:
        folder.append(request(condition={"a": 1, "b": "x"}, prefill_seconds=1.0), request(request=1))
        folder.append(request(condition={"b": "x", "a": 1}, prefill_seconds=2.0))
        with (tmp_path / "requests.jsonl").open("a") as file:
            file.write('{"model": "to')
        run = read_run(tmp_path)
    assert (run.info["status"], run.info["title"]) == ("running", "T")
    assert run.requests.prefill_seconds[0] == 2.0
    assert run.requests.prefill_seconds.isna().tolist() == [False, True]
    assert run.requests.condition_id.tolist() == [condition_id({"b": "x", "a": 1}), condition_id({})]
    assert run.choices.empty
    assert {"outcome", "decision", "condition_id"} <= set(run.choices.columns)


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(UserError, match="not a run folder"):
        read_run(tmp_path / "absent")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match=r"format version 2.*Upgrade"):
        read_run(tmp_path)


def test_text_in_place_of_a_number_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1}')
    (tmp_path / "requests.jsonl").write_text(json.dumps(vars(request(prefill_seconds="slow"))) + "\n")
    with pytest.raises(UserError, match=r"requests\.jsonl is damaged"):
        read_run(tmp_path)


def test_a_newer_format_is_named_even_when_its_rows_do_not_parse(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    (tmp_path / "cells.jsonl").write_text("[1]\n[2]\n")
    with pytest.raises(UserError, match="format version 2"):
        read_run(tmp_path)


@pytest.mark.parametrize("fields", [{"model": 3}, {"outcome": None}, {"prompt_tokens": 10**400}])
def test_a_value_of_the_wrong_kind_is_refused(tmp_path, fields):
    with pytest.raises(UserError, match=r"requests\.jsonl is damaged"):
        read_run(written(tmp_path, request(**fields)))


@pytest.mark.parametrize("line", ["{", "[]", json.dumps(vars(request(session=["s"])))])
def test_a_damaged_line_is_named(tmp_path, line):
    with (written(tmp_path, request()) / "requests.jsonl").open("a") as file:
        file.write(f"\n{line}\n")
    with pytest.raises(UserError, match=r"Line 3 of .*requests\.jsonl is damaged"):
        read_run(tmp_path)


@given(st.text(st.characters(), max_size=8) | st.sampled_from(["\ud800", "a\udfffb", "\\ud", "\u2028"]))
@settings(max_examples=20)
def test_any_name_comes_back(tmp_path_factory, name):
    run = read_run(written(tmp_path_factory.mktemp("run"), choice(chosen=name)))
    assert run.choices.chosen.tolist() == [name]


def test_a_windows_checkout_reads_the_same(tmp_path):
    before = read_run(written(tmp_path, request(), request(request=1), cell()))
    (tmp_path / "choices.jsonl").write_bytes(b"\n")
    for path in tmp_path.glob("*.json*"):
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    after = read_run(tmp_path)
    assert after.info == before.info and after.choices.empty
    assert after.requests.equals(before.requests) and after.cells.equals(before.cells)


def test_runs_are_found_once_each_in_a_stable_order(tmp_path):
    for name in ("z", "a/2", "a/1", "a/1/report", "b/c/d", "b/c/e/deep", ".hidden"):
        written(tmp_path / name)
    (tmp_path / "link").symlink_to(tmp_path / "a" / "2")
    found = find_runs([tmp_path / "z" / "run.json", tmp_path, tmp_path / "a" / ".." / "z"])
    assert found == [tmp_path / name for name in ("z", "a/1", "a/2", "b/c/d")]


@pytest.mark.parametrize(
    ("name", "said"),
    [("absent", "does not exist"), ("empty", "up to 3 levels"), ("file", r"has no run\.json\. Name")],
)
def test_a_path_with_no_run_is_refused_though_another_has_one(tmp_path, name, said):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=said):
        find_runs([written(tmp_path / "run"), tmp_path / name])


def test_tidy_spreads_objects_and_keeps_unknown_apart_from_zero(tmp_path):
    first = {"preamble_tokens": 800, "cap": "off"}
    rows = [
        cell(condition=first, preamble_tokens=799, preamble_categories={"skills": 799}),
        cell(condition={"cap": 2048}, preamble_tokens=0, preamble_categories={}, embedding_seconds=2),
        cell(),
    ]
    frame = tidy(read_run(written(tmp_path, *rows)).cells)
    expected = {
        "condition": ("string", [condition_id(row.condition) for row in rows]),
        "condition_preamble_tokens": ("Int64", [800, None, None]),
        "condition_cap": ("string", ["off", "2048", None]),
        "preamble_tokens": ("Int64", [799, 0, None]),
        "preamble_categories_skills": ("Int64", [799, 0, None]),
        "embedding_seconds": ("Float64", [None, 2.0, None]),
        "embedding_bytes": ("Int64", [None] * 3),
        "upper_bound": ("boolean", [False] * 3),
        "reason": ("string", [None] * 3),
    }
    for name, (dtype, values) in expected.items():
        assert frame[name].equals(pd.Series(values, dtype=dtype)), name
    assert not any(dtype == np.dtype(object) for dtype in frame.dtypes)


def test_tidy_keeps_the_index_and_other_columns(tmp_path):
    requests = read_run(written(tmp_path, request(), request(request=1, condition={"a": 1}))).requests
    frame = tidy(requests[1:].assign(run="mine"))
    assert frame[["run", "request", "condition_a"]].to_dict("index") == {
        1: {"run": "mine", "request": 1, "condition_a": 1}
    }
