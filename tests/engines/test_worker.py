"""The worker process: loading, dying, and being stopped."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from harness.costs.memory import Settings
from harness.costs.ops import Feed, Save
from harness.engines.worker import EngineStopped, Worker
from harness.errors import UserError
from tests.engines.driving import cold_logits, distance, words

SETTINGS = Settings(1024)
ENGINES = ["llama", "mlx"]


@pytest.mark.parametrize("engine", ENGINES)
def test_reloading_and_quantising_the_cache(tiny, engine, capfd):
    model, weights = tiny("dense", engine)
    capfd.readouterr()
    with Worker(model, weights, SETTINGS, 2**30) as worker:
        load = worker.restart()
        assert load.seconds > 0 and load.page_cached
        expected, pid = cold_logits(worker, words(0, 200)), worker.pid
        full_bytes = worker.memory().kv_bytes
        assert worker.reload().seconds > 0
        assert (worker.pid, worker.depth_tokens()) == (pid, 0)
        assert distance(cold_logits(worker, words(0, 200)), expected) < 1e-4
        assert "/" not in json.dumps(worker.describe())
    assert not psutil.pid_exists(pid)
    with Worker(model, weights, replace(SETTINGS, kv_bits=8), None) as worker:
        assert 0 < distance(cold_logits(worker, words(0, 200)), expected) < 0.3
        assert worker.memory().kv_bytes < 0.6 * full_bytes
    assert capfd.readouterr() == ("", "")


def test_a_crash_is_an_outcome_and_ctrl_c_is_ignored(tiny):
    with Worker(*tiny("dense", "llama"), SETTINGS, None) as worker:
        described = worker.describe()
        # A virtual Mac's GPU has no kernel for it.
        assert described["flash_attention"] or "Paravirtual" in described["device"]
        os.kill(worker.pid, signal.SIGINT)
        worker.run([Feed(words(0, 5), 0)])
        os.kill(worker.pid, signal.SIGTERM)
        for _ in range(2):
            with pytest.raises(EngineStopped, match="signal 15") as stopped:
                worker.depth_tokens()
            assert stopped.value.outcome == "crashed"
        worker.restart()
        assert worker.depth_tokens() == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_a_worker_that_outgrows_its_budget_is_stopped(tiny, engine):
    with Worker(*tiny("dense", engine), SETTINGS, 100 * 2**20) as worker:
        pid = worker.pid
        worker.run([Feed(words(0, 500), 0)])
        with pytest.raises(EngineStopped, match=r"over the budget of 100\.0 MiB") as stopped:
            for depth in range(500, 1000):
                copies = [Save(depth * 10 + copy, depth, False) for copy in range(10)]
                worker.run([*copies, Feed(words(0, 1), depth)])
        assert stopped.value.outcome == "out_of_memory"
        assert not psutil.pid_exists(pid)


def test_a_window_too_large_for_the_budget_is_stopped_while_loading(tiny):
    with pytest.raises(EngineStopped) as stopped:
        Worker(*tiny("dense", "llama"), Settings(2**18), 20 * 2**20)
    assert stopped.value.outcome == "out_of_memory"


ORPHANING = """
import pickle, sys, types
from harness.costs.memory import Settings
from harness.costs.ops import Clear, Feed
from harness.engines.worker import Worker
from harness.prompts.tokens import Tokens

model, weights = pickle.loads(sys.stdin.buffer.read())
worker = Worker(model, weights, Settings(200_000, prefill_step_tokens=512), None)
print(worker.pid, worker._process.scratch, flush=True)
while True:
    worker.run([Clear(), Feed(Tokens.of([5] * 200_000), 0)])
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_worker_does_not_outlive_a_killed_parent_even_mid_prefill(tiny, engine, tmp_path):
    model, weights = tiny("dense", engine)
    script = tmp_path / "unguarded.py"
    script.write_text(ORPHANING)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], **pipes, **options) as parent:
        try:
            parent.stdin.write(pickle.dumps((replace(model, tokenizer=None, source=None), weights)))
            parent.stdin.close()
            pid, scratch = parent.stdout.readline().decode().strip().split(" ", 1)
            orphan = psutil.Process(int(pid))
            idle_seconds = orphan.cpu_times().user
            while orphan.cpu_times().user < idle_seconds + 0.2:
                time.sleep(0.02)
        finally:
            parent.kill()
    deadline = time.monotonic() + 20
    while alive(orphan) and time.monotonic() < deadline:
        time.sleep(0.02)
    if alive(orphan):
        orphan.kill()
        pytest.fail("the worker outlived its parent")
    assert not Path(scratch).exists()


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("engine", ENGINES)
def test_truncated_weights_get_one_line_without_paths(tiny, engine, tmp_path):
    model, weights = tiny("dense", engine)
    copy = shutil.copytree if weights.path.is_dir() else shutil.copy
    path = Path(copy(weights.path, tmp_path / weights.path.name))
    file = next(path.glob("*.safetensors")) if path.is_dir() else path
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(UserError, match="cannot run") as refused:
        Worker(model, replace(weights, path=path), SETTINGS, None)
    assert "\n" not in str(refused.value) and str(tmp_path) not in str(refused.value)


def test_a_repositorys_model_code_is_never_run(tiny, tmp_path):
    model, weights = tiny("dense", "mlx")
    folder = shutil.copytree(weights.path, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_file": "custom.py"}))
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UserError):
        Worker(model, replace(weights, path=folder), SETTINGS, None)
    assert not (tmp_path / "ran").exists()


def test_settings_that_cannot_run_are_refused(tiny):
    with pytest.raises(UserError, match="sliding-window"):
        Worker(*tiny("sliding", "mlx"), replace(SETTINGS, kv_bits=8), None)
