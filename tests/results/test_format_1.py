"""Files that the first release wrote. If a test here fails, mend the reader and leave the files alone."""

import codecs
import hashlib
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.audit.pricing import read_profiles
from harness.report.misses import describe_misses

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
RUN = FORMAT_1 / "run"
ROW_COUNTS = {"cells": 4, "requests": 54, "checks": 16, "choices": 15, "recalls": 4}


def test_the_files_are_those_that_the_first_release_wrote():
    content = b"".join(path.read_bytes() for path in sorted(FORMAT_1.rglob("*.json*")))
    digest = hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
    assert digest == "e88225591c0448c39109d76d49f28c85324e76a1036bb5faccf870ee8b0d0b5f"


@pytest.fixture(scope="module", params=["as written", "checked out on Windows"])
def folder(request, tmp_path_factory):
    copy = shutil.copytree(RUN, tmp_path_factory.mktemp("format-1") / "run")
    for path in copy.iterdir() if request.param != "as written" else ():
        path.write_bytes(codecs.BOM_UTF8 + path.read_text().replace("\n", "\r\n").encode())
    return copy


@pytest.mark.parametrize("name", ROW_COUNTS)
def test_every_value_is_read(folder, name):
    saved = [json.loads(line) for line in (RUN / f"{name}.jsonl").read_text().splitlines()]
    frame = getattr(harness.load_results(folder), name)
    assert len(frame) == len(saved) == ROW_COUNTS[name]
    for number, row in enumerate(saved):
        for field, value in row.items():
            if isinstance(value, dict):
                assert {key: frame.at[number, f"{field}_{key}"] for key in value} == value
            elif value is None:
                assert field not in frame or frame.at[number, field] is pd.NA
            else:
                assert frame.at[number, field] == value


def test_the_totals_and_the_description_are_as_they_were(folder):
    results = harness.load_results(folder)
    assert results.runs == {str(folder): json.loads((RUN / "run.json").read_text())}
    cells = results.requests.groupby(["condition_duplicate_tools", "condition_cache"])
    assert cells.prompt_tokens.sum().tolist() == [22244, 22244, 24576, 24576]
    assert cells.reused_tokens.sum().tolist() == [0, 19165, 0, 20143]
    assert cells.prefill_seconds.sum().round(4).tolist() == [0.3268, 0.0742, 0.3775, 0.0984]
    assert results.requests.kind.value_counts().to_dict() == {"turn": 48, "summary": 6}


def test_it_is_reported(tmp_path):
    report = harness.write_report(RUN, tmp_path)
    for expected in ("Format 1", "tiny-dense-llama.gguf", "AMD EPYC", "327 ms", "74 ms", "378 ms", "98 ms"):
        assert expected in report.text
    assert "tiny-dense-llama.gguf" in (tmp_path / "index.html").read_text()
    assert len(harness.compare_runs(RUN)) == 1


def test_its_profile_and_misses_are_read(folder):
    assert [(one.model, one.kv_bits, one.step_tokens) for one in read_profiles(folder)] == [
        ("tiny-dense-llama.gguf", 16, 512)
    ]
    listed = describe_misses(folder, None)
    assert (listed.count("wrong_tool"), listed.count("unknown_tool")) == (6, 6)


def test_the_recording_is_read():
    (session,) = harness.load_sessions(FORMAT_1 / "recording.jsonl")
    first, second = session.requests
    assert first.preamble.system_text == "You fix bugs."
    assert [(tool.name, tool.description) for tool in first.preamble.tools] == [("read", "Reads a file.")]
    assert [(call.name, call.arguments) for call in first.reply.calls] == [("read", {"path": "main.py"})]
    assert (first.recorded_tokens, first.reply_tokens) == (61, 12)
    assert [(message.role, message.text) for message in (*second.messages, second.reply)] == [
        ("user", "Why does main.py fail?"),
        ("assistant", ""),
        ("tool", "print(1 / 0)"),
        ("assistant", "hello"),
    ]
