import json

import pytest

from harness.errors import UserError
from harness.results.folder import RunFolder
from harness.results.frames import condition_id, read_run
from tests.results.synthetic import request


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
