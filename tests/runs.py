"""Writes scenarios and reads back what a run left."""

import json
import subprocess
import sys
from pathlib import Path

from harness.experiment.inputs import Options
from harness.experiment.run import run_scenario
from harness.shipped import DATA

COMMAND = str(Path(sys.executable).with_name("preamble-bench"))
FIX_BUG = DATA / "sessions" / "fix-bug.jsonl"


def write_scenario(folder, model, vary=None, sessions=(FIX_BUG,), **keys):
    keys |= {"models": [model], "sessions": [str(path) for path in sessions]}
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    lines += ["[vary]", *(f"{axis} = {json.dumps(values)}" for axis, values in (vary or {}).items())]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scenario.toml").write_text("\n".join(lines))
    return folder / "scenario.toml"


def run(folder, model, vary=None, exact=False, budget_bytes=None, chat_template=None, **keys):
    options = Options(out=folder / "run", exact=exact, budget_bytes=budget_bytes, chat_template=chat_template)
    return run_scenario(write_scenario(folder, model, vary, **keys), options)


def rows(folder, name="requests", **condition):
    path = folder / f"{name}.jsonl"
    found = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    found = [row for row in found if condition.items() <= row["condition"].items()]
    return sorted(found, key=lambda row: (row.get("repeat", 0), row.get("request", 0)))


def info(folder):
    return json.loads((folder / "run.json").read_text())


def command(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
