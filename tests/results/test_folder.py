import json
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UserError
from harness.results.folder import RunFolder
from harness.results.frames import read_run
from harness.results.rows import CellRow, ChoiceRow, RequestRow
from tests.results.synthetic import cell, choice, request

IDENTITY = {"scenario": "a", "models": "b"}


def open_run(path, identity=IDENTITY, **info):
    return RunFolder.open(path, identity, info)


def saved_info(path):
    return json.loads((path / "run.json").read_text())


def snapshot(path):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in path.iterdir()}


@contextmanager
def file_size_limit(size_bytes):
    """The kernel then cuts a write short, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_run_is_running_then_complete(tmp_path):
    path = tmp_path / "new" / "run"
    with open_run(path, title="T"):
        assert saved_info(path) == {
            "format_version": 1,
            "status": "running",
            "identity": IDENTITY,
            "title": "T",
        }
    assert saved_info(path)["status"] == "complete"


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, "interrupted"), (OSError, "failed")])
def test_an_error_is_recorded_and_passed_on(tmp_path, error, status):
    with pytest.raises(error), open_run(tmp_path):
        raise error
    assert saved_info(tmp_path)["status"] == status


def test_rows_and_info_are_kept_across_resumes(tmp_path):
    with open_run(tmp_path, warnings=[]) as folder:
        folder.append(request(prefill_seconds=1.0), cell(), request(request=1))
        folder.update(warnings=["busy"])
        folder.save_json("profile.json", {"rate": 1.5})
    with open_run(tmp_path, warnings=[], added=1) as folder:
        folder.append(request(prefill_seconds=2.0))
        assert folder.rows(RequestRow) == [request(prefill_seconds=2.0), request(request=1)]
        assert folder.rows(CellRow) == [cell()]
        assert folder.rows(ChoiceRow) == []
        assert (folder.info["status"], folder.info["warnings"], folder.info["added"]) == (
            "running",
            ["busy"],
            1,
        )
        assert folder.load_json("profile.json") == {"rate": 1.5}
        assert folder.load_json("other.json") is None


def test_a_finished_run_has_one_line_for_each_row_whatever_the_order_of_axes(tmp_path):
    with open_run(tmp_path) as folder:
        folder.append(cell(condition={"a": 1, "b": 2}))
        folder.append(cell(condition={"b": 2, "a": 1}, outcome="no_room"))
    lines = (tmp_path / "cells.jsonl").read_text().splitlines()
    assert [json.loads(line)["outcome"] for line in lines] == ["no_room"]


def test_a_changed_identity_is_named_and_touches_nothing(tmp_path):
    with open_run(tmp_path) as folder:
        folder.append(cell())
    before = snapshot(tmp_path)
    changed = {"scenario": "a", "models": "other", "timing": "c"}
    with pytest.raises(UserError, match=r"changed: models, timing\).*--out"), open_run(tmp_path, changed):
        pass
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "mine", "not a run folder"),
        ("run.json", '{"name": "another program"}', "not written by preamble-bench"),
        ("run.json", "{", "damaged"),
        ("run.json", '{"format_version": 2}', "Upgrade"),
    ],
)
def test_a_foreign_folder_is_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match=message), open_run(tmp_path):
        pass
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_file_in_the_way_is_refused(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(UserError), open_run(tmp_path / out):
        pass


def test_a_folder_that_finder_has_shown_is_still_empty(tmp_path):
    (tmp_path / ".DS_Store").touch()
    with open_run(tmp_path):
        pass
    assert saved_info(tmp_path)["status"] == "complete"


WRITER = """
import sys
from pathlib import Path
from harness.results.folder import RunFolder
from tests.results.synthetic import request
with RunFolder.open(Path(sys.argv[1]), {"scenario": "a", "models": "b"}, {}) as folder:
    folder.append(request())
    print("saved", flush=True)
    sys.stdin.read()
"""


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    command = [sys.executable, "-c", WRITER, str(tmp_path)]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"saved\n"
        with pytest.raises(UserError, match="Another run"), open_run(tmp_path):
            pass
        writer.kill()
    assert saved_info(tmp_path)["status"] == "running"
    with open_run(tmp_path) as folder:
        assert folder.rows(RequestRow) == [request()]


@given(st.floats(0, 1))
def test_a_file_cut_anywhere_loses_only_the_torn_row(tmp_path_factory, share):
    path = tmp_path_factory.mktemp("run")
    rows = [request(request=number, session="é\u2028\n") for number in range(3)]
    with open_run(path) as folder:
        folder.append(*rows)
    content = (path / "requests.jsonl").read_bytes()
    cut = round(share * len(content))
    (path / "requests.jsonl").write_bytes(content[:cut])
    whole = rows[: content[: cut + 1].count(b"\n")]
    with open_run(path) as folder:
        assert folder.rows(RequestRow) == whole
        folder.append(request(request=9))
        assert folder.rows(RequestRow) == [*whole, request(request=9)]


def test_a_full_disk_says_how_to_resume(tmp_path):
    with open_run(tmp_path) as folder:
        folder.append(request())
        limit_bytes = (tmp_path / "requests.jsonl").stat().st_size + 50
        with pytest.raises(UserError, match="same command resumes"), file_size_limit(limit_bytes):
            folder.append(request(request=1))
        folder.append(request(request=2))
        assert folder.rows(RequestRow) == [request(), request(request=2)]


def test_a_full_disk_keeps_run_json_whole_and_the_first_error(tmp_path):
    limit = file_size_limit(10)
    try:
        with pytest.raises(KeyboardInterrupt), open_run(tmp_path):
            limit.__enter__()
            raise KeyboardInterrupt
    finally:
        limit.__exit__(None, None, None)
    assert saved_info(tmp_path)["status"] == "running"
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("line_end", ["\r\n\r\n", "\r"])
def test_rows_as_an_editor_or_a_later_release_saves_them(tmp_path, line_end):
    lines = [json.dumps(vars(request(request=number)) | {"later": 1}) for number in range(2)]
    with open_run(tmp_path) as folder:
        (tmp_path / "requests.jsonl").write_bytes(line_end.join(lines).encode("utf-8-sig"))
        folder.append(request(request=2))
        assert folder.rows(RequestRow) == [request(request=number) for number in range(3)]


@pytest.mark.parametrize("line", ["{", "[]", '{"model": "m"}'])
def test_a_damaged_line_is_named(tmp_path, line):
    with open_run(tmp_path) as folder:
        (tmp_path / "cells.jsonl").write_text(f"{json.dumps(vars(cell()))}\n{line}\n")
        with pytest.raises(UserError, match=r"Line 2 of .*cells\.jsonl"):
            folder.rows(CellRow)


def test_tools_that_are_masked_alike_stay_apart(tmp_path):
    first, second = ("sk-" + letter * 20 for letter in "ab")
    with RunFolder.open(tmp_path, {}, {}) as folder:
        folder.append(choice(expected=[first], chosen=second))
        (row,) = folder.rows(ChoiceRow)
    assert (
        row.chosen.startswith("KEY-") and row.expected[0].startswith("KEY-") and [row.chosen] != row.expected
    )


def test_an_infinite_time_is_damage(tmp_path):
    with RunFolder.open(tmp_path, {}, {}) as folder:
        folder.append(request(prefill_seconds=1.5))
    path = tmp_path / RequestRow.FILE
    path.write_text(path.read_text().replace("1.5", "Infinity"))
    with pytest.raises(UserError, match="is damaged"):
        read_run(tmp_path)
