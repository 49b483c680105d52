"""The names that `harness` exports, as a script or a notebook uses them."""

import asyncio
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import harness
from harness.audit.at_rest import STAND_IN
from harness.cli import app
from tests.results.synthetic import choice, request
from tests.results.test_frames import written
from tests.runs import FIX_BUG, info, write_scenario

ROOT = Path(__file__).parents[1]
FORMAT_1_RUN = ROOT / "tests" / "fixtures" / "format-1" / "run"


@pytest.fixture
def model(tiny_name):
    return tiny_name("dense", "llama")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIX_BUG, tmp_path / "mine.jsonl")
    return tmp_path


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


def test_nothing_heavy_is_imported_until_it_is_used():
    code = """import sys, harness
assert "harness.api" not in sys.modules
from harness import *
import harness.cli
print(*{"pandas", "numpy", "matplotlib", "pydantic", "tokenizers", "httpx"} & sys.modules.keys())"""
    done = python("-c", code)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


def test_every_name_is_documented_and_no_subpackage_hides_one():
    page = (ROOT / "docs" / "python.md").read_text()
    for name in harness.__all__:
        assert name in page and name in dir(harness) and getattr(harness, name).__name__ == name
    assert not {path.stem for path in (ROOT / "harness").iterdir()} & set(harness.__all__)
    assert not hasattr(harness, "run_scenarios")


@pytest.mark.parametrize(
    ("function", "command", "elsewhere"),
    [
        (harness.run_scenario, "run", {"dry_run", "steps"}),
        (harness.audit_sessions, "audit", {"as_json", "write_scenario", "out"}),
    ],
)
def test_the_keywords_are_the_commands_options(function, command, elsewhere):
    (callback,) = (each.callback for each in app.registered_commands if each.callback.__name__ == command)
    assert function.__annotations__.keys() ^ callback.__annotations__.keys() == elsewhere


def test_paths_may_be_given_in_any_form(home):
    forms = ["~/mine.jsonl", Path("~/mine.jsonl"), ["mine.jsonl"], (home,), home.glob("*.jsonl")]
    for paths in forms:
        assert [(s.name, len(s.requests)) for s in harness.load_sessions(paths)] == [("mine", 16)]
    shutil.copy(FIX_BUG, "~copy.jsonl")
    assert harness.load_sessions("~copy.jsonl")[0].name == "copy"


def test_lost_lines_are_a_warning(home):
    with (home / "mine.jsonl").open("a") as file:
        file.write("not JSON\n")
    with pytest.warns(UserWarning, match="Skipped 1 unreadable"):
        assert harness.load_sessions("mine.jsonl")[0].skipped_lines == 1


def test_an_audit_gives_what_the_command_gives(home, model):
    audit = harness.audit_sessions("~/mine.jsonl", model=Path(model), window=8192, reserve="1K")
    arguments = ("audit", "mine.jsonl", "--model", model, "--window", "8k", "--reserve", "1024")
    assert audit.data == json.loads(invoke(*arguments, "--json"))
    assert str(audit) == invoke(*arguments)
    assert audit.categories.tokens.sum() == audit.data["preamble"]["total_tokens"]
    assert audit.requests.to_dict("records") == audit.data["requests"]
    assert dict(zip(audit.tools.name, audit.tools.calls, strict=True)) == audit.data["tool_calls"]
    assert audit.cuts.seconds.dtype == "Float64" and audit.cuts.seconds.isna().tolist() == [True]
    assert audit.write_page("~/page") == home / "page" and (home / "page" / "index.html").is_file()


def test_a_preamble_that_was_never_recorded_is_unknown(home, model):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    (home / "bare.json").write_text(json.dumps({"messages": messages}))
    audit = harness.audit_sessions("bare.json", model=model)
    assert audit.categories.set_index("category").tokens[STAND_IN] is pd.NA
    assert audit.tools.empty and audit.tools.tokens.dtype == "Int64"


def test_a_run_from_python_is_the_commands_run(home, model):
    vary = {"cache": ["warm", "cold"]}
    scenario = write_scenario(home, "other.gguf", vary, measure=["tokens"], max_requests=2)
    folder = harness.run_scenario(
        "~/scenario.toml", model=model, sessions="~/mine.jsonl", window=4096, budget=2e9, out="~/run"
    )
    assert folder == home / "run" and not (folder / "summary.md").exists()
    before = info(folder)
    options = ("--sessions", "mine.jsonl", "--window", "4k", "--budget", "2GB", "--out", folder)
    assert invoke("run", scenario, "--model", model, *options) == harness.write_report("~/run").text
    assert info(folder) == before
    requests = harness.load_results("~/run").requests
    assert requests.condition_cache.tolist() == ["warm", "warm", "cold", "cold"]
    assert requests.prefill_seconds.tolist() == [pd.NA] * 4


def test_weights_run_from_a_script_with_no_guard(tmp_path, model):
    scenario = write_scenario(tmp_path, model, max_requests=1)
    (tmp_path / "script.py").write_text(
        "import harness\nprint('started')\n"
        f"folder = harness.run_scenario({str(scenario)!r}, out={str(tmp_path / 'run')!r})\n"
        "print(harness.load_results(folder).requests.timing.tolist())"
    )
    done = python(tmp_path / "script.py")
    assert done.stdout.splitlines() == ["started", "['measured']"], done.stderr
    assert "fork" not in done.stderr  # The tokenizers library warns of forks.


def test_all_works_under_an_event_loop_off_the_main_thread(tmp_path, model):
    async def cell():
        folder = harness.run_scenario(write_scenario(tmp_path, model, max_requests=1), out=tmp_path / "run")
        return harness.write_report(folder), harness.compare_runs(folder)

    with ThreadPoolExecutor() as pool:
        report, table = pool.submit(asyncio.run, cell()).result()
    assert (report.folder / "index.html").is_file() and len(table) == 1


def test_runs_that_differ_join_into_one_frame(tmp_path):
    first = written(tmp_path / "a", request(condition={"cap": 2048}, peak_bytes=2**40 + 1))
    second = written(tmp_path / "b", request(condition={"cap": "off", "cache": "cold"}), choice())
    results = harness.load_results([tmp_path, first])
    assert list(results.runs) == results.requests.run.tolist() == [str(first), str(second)]
    assert results.requests.index.tolist() == [0, 1]
    assert results.requests.condition_cap.tolist() == ["2048", "off"]
    assert results.requests.condition_cache.tolist() == [pd.NA, "cold"]
    assert results.requests.peak_bytes.tolist() == [2**40 + 1, pd.NA]
    assert results.choices[["run", "expected"]].to_numpy().tolist() == [[str(second), ["read"]]]
    assert results.recalls.empty and results.recalls.in_prompt.dtype == "boolean"
    assert repr(results) == "<Results of 2 run(s): 0 cells, 2 requests, 0 checks, 1 choices, 0 recalls>"


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"sessions": []}, "list of sessions is empty"),
        ({"model": iter(())}, "list of models is empty"),
        ({"sessions": ""}, "not a path"),
        ({"sessions": [3]}, "not a path"),
        ({"out": b"run"}, "not a path"),
        ({"sessions": "missing.jsonl"}, "missing.jsonl"),
        ({"window": 8192.5}, "not a number of tokens"),
        ({"window": True}, "not a number of tokens"),
        ({"window": -1}, "not a number of tokens"),
        ({"window": 0}, "window cannot be 0"),
        ({"budget": 24}, "Give it a unit"),
        ({"timeout": 0}, "timeout cannot be 0"),
        ({"timeout": "soon"}, "timeout cannot be 'soon'"),
        ({"steps": [print]}, "dict of functions"),
    ],
)
def test_bad_input_is_a_user_error_and_writes_nothing(home, model, keywords, said):
    with pytest.raises(harness.UserError, match=said):
        harness.run_scenario(write_scenario(home, model), **keywords)
    assert not (home / "results").exists()


NEWER = {
    "load_results": lambda run, _: harness.load_results(run),
    "load_results above it": lambda run, _: harness.load_results(run.parent),
    "compare_runs": lambda run, _: harness.compare_runs([FORMAT_1_RUN, run]),
    "write_report": lambda run, _: harness.write_report(run),
    "audit_sessions": lambda run, _: harness.audit_sessions(FIX_BUG, profile=run),
    "run_scenario": lambda run, scenario: harness.run_scenario(scenario, out=run),
    "report": lambda run, _: invoke("report", run),
    "misses": lambda run, _: invoke("misses", run),
    "audit": lambda run, _: invoke("audit", FIX_BUG, "--profile", run),
    "run": lambda run, scenario: invoke("run", scenario, "--out", run),
}


@pytest.mark.parametrize("entry", NEWER)
def test_a_newer_format_is_named_and_left_alone(tmp_path, model, entry):
    run = tmp_path / "runs" / "newer"
    run.mkdir(parents=True)
    files = {"run.json": '{"format_version": 2, "models": 7}', "requests.jsonl": "[]\n[]\n"}
    for name, text in files.items():
        (run / name).write_text(text)
    with pytest.raises(harness.UserError, match=r"format version 2.*Upgrade preamble-bench"):
        NEWER[entry](run, write_scenario(tmp_path, model, max_requests=1))
    assert {path.name: path.read_text() for path in run.iterdir()} == files
