"""The installed command, as users call it."""

import json
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.conftest import SMOL
from tests.runs import COMMAND, FIX_BUG, command, info, rows, write_scenario


@pytest.fixture
def model(tiny_name):
    return tiny_name("dense", "llama")


def test_a_run_ends_with_a_summary_and_plots_and_holds_nothing_private(tmp_path, model):
    session = tmp_path / "private-folder" / "work.jsonl"
    session.parent.mkdir()
    session.write_text(FIX_BUG.read_text().replace("stockroom", "hush-hush"))
    keys = {"measure": ["cost", "tool_choice"], "max_requests": 3, "max_reply_tokens": 4}
    scenario = write_scenario(tmp_path, model, {"cache": ["warm", "cold"]}, [session], **keys)
    done = command("run", scenario, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("Prefill", "headroom", "agreement", "Built-in template"))
    (folder,) = (tmp_path / "results" / "local").iterdir()
    assert info(folder)["status"] == "complete" and info(folder)["models"][0]["sha256"]
    plots = {path.stem.partition("-")[2] for path in folder.glob("plots/*.png")}
    assert {"prefill", "memory", "timeline"} <= plots
    for path in filter(Path.is_file, folder.rglob("*")):
        assert not any(
            word.encode() in path.read_bytes() for word in ("hush-hush", "private-f", str(tmp_path.parent))
        )
    assert command("report", folder, "--out", tmp_path / "again").stdout == done.stdout


def start_and_wait_for_rows(arguments, out):
    process = subprocess.Popen([COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True)
    path = out / "requests.jsonl"
    while not (path.exists() and path.read_bytes().count(b"\n") >= 3):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_and_keeps_others_out_meanwhile(tmp_path, model, how):
    out = tmp_path / "run"
    scenario = write_scenario(tmp_path, model, {"cache": ["warm", "fresh"]}, repeats=2)
    arguments = ("run", scenario, "--exact", "--out", out)
    process = start_and_wait_for_rows(arguments, out)
    process.send_signal(signal.SIGSTOP)
    assert "Another run is writing" in command(*arguments).stderr
    process.send_signal(how)
    process.send_signal(signal.SIGCONT)
    said = process.communicate()[1]
    assert how == signal.SIGKILL or (
        process.returncode == 130 and "resumes" in said and "Traceback" not in said
    )
    before = rows(out)
    assert 3 <= len(before) < 64
    assert command(*arguments).returncode == 0
    assert len(rows(out)) == 64 and info(out)["status"] == "complete"
    # Only what ran while the machine drifted may have been measured again.
    assert before[0] in rows(out) or drifted(out)


def drifted(out):
    (log,) = json.loads((out / "drift.json").read_text()).values()
    return any(start > 1 for start, _ in log["jobs"].values())


def test_a_full_disk_is_one_line_and_the_run_resumes(tmp_path):
    scenario = write_scenario(tmp_path, f"{SMOL}:Q4_0", {"cache": ["warm", "cold"]}, measure=["tokens"])
    arguments = ("run", scenario, "--out", tmp_path / "run")
    assert command("run", scenario, "--dry-run").returncode == 0
    full = command(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)))
    assert full.returncode == 2 and "is full" in full.stderr.splitlines()[-1]
    assert command(*arguments).returncode == 0
    assert len(rows(tmp_path / "run")) == 32


def test_a_dry_run_predicts_and_writes_nothing(tmp_path, model):
    scenario = write_scenario(tmp_path, model, {"tool_count": [4, 2]})
    done = command("run", scenario, "--dry-run", "--budget", "2GiB", cwd=tmp_path)
    for expected in ("2 cells", "predicted", "cannot_build", "2.00 GiB", "Expected duration: about"):
        assert expected in done.stdout
    assert list(tmp_path.iterdir()) == [scenario]


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        (["--sessions", "empty.jsonl"], "is empty"),
        (["--sessions", "missing.jsonl"], "missing.jsonl"),
        (["--model", "broken.gguf"], "broken.gguf"),
        (["--model", "missing.gguf"], "missing.gguf"),
        (["--budget", "24"], "Give it a unit"),
        (["--tools", "empty.jsonl"], "empty.jsonl"),
        (["--preamble", "empty.jsonl"], "empty.jsonl"),
        (["--chat-template", "missing.jinja"], "missing.jinja"),
        (["--out", "."], "not a run folder"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, model, extra, said):
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "broken.gguf").write_bytes(b"GGUF and then nothing useful")
    done = command("run", write_scenario(tmp_path, model), *extra, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr and not (tmp_path / "results").exists()


@pytest.mark.parametrize("name", ["pi-short", "pi-compacted"])
def test_export_gives_what_pi_sent(samples, name):
    folder = samples / "paired" / name
    sent = [json.loads(line) for line in (folder / "requests.jsonl").read_text().splitlines()]
    exported = map(json.loads, command("export", folder / "session.jsonl").stdout.splitlines())
    assert [(body["messages"], body["tools"]) for body in exported] == [
        (body["messages"], body["tools"]) for body in sent if "tools" in body
    ]
