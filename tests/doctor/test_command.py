"""The whole command, on the engines that are installed."""

import json
import os
import subprocess

from harness.launch import python_command

KEY = "hf_" + "aB3" * 11


def doctor(home, *arguments):
    folders = {"HOME": home, "TMPDIR": home, "PREAMBLE_BENCH_CACHE": home / "cache", "HF_HOME": home / "hf"}
    env = os.environ | {name: str(path) for name, path in folders.items()}
    env |= {"LOGNAME": "annlee", "HF_HUB_OFFLINE": "1"}
    command = python_command("harness.cli", "doctor", *arguments)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


def test_it_passes_offline_and_leaves_nothing(tmp_path):
    done = doctor(tmp_path, "--json")
    result = json.loads(done.stdout)
    failed = [check["name"] for check in result["checks"] if check["status"] == "problem"]
    # Whatever else runs on this machine may be reported.
    assert set(failed) <= {"state"}
    assert (result["problems"], done.returncode) == (len(failed), int(bool(failed)))
    imported, clocked = (
        [check["engine"] for check in result["checks"] if check["name"] == name]
        for name in ("import", "clock")
    )
    assert imported == clocked != []
    assert not [*tmp_path.glob("preamble-bench*"), *tmp_path.glob("cache")]


def test_an_error_is_shown_without_paths_names_or_keys(tmp_path):
    folder = tmp_path / "private project" / f"annlee-{KEY}\x1b[2J"
    folder.mkdir(parents=True)
    done = doctor(tmp_path, "--model", str(folder))
    assert done.returncode == 1 and not done.stderr
    assert "PROBLEM  model    USER-KEY\\x1b[2J has no GGUF model" in done.stdout
    assert not [secret for secret in (str(tmp_path), "private", "annlee", KEY) if secret in done.stdout]
