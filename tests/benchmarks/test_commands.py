"""Every command on a usual synthetic input and on ten times that, as a command and from Python.

Each figure is one run of a new process, imports included. PREAMBLE_BENCH_SCALE=0.1 shrinks the inputs.
"""

import json
import math
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests import tiny_models
from tests.benchmarks.commands import cost_of
from tests.benchmarks.test_audit import write_session
from tests.conftest import SMOL
from tests.report.runs import write_run, write_sweep
from tests.results.synthetic import choice
from tests.runs import write_scenario

SCALE = float(os.environ.get("PREAMBLE_BENCH_SCALE", "1"))
SESSION_MB = 0.2
"""About 40 requests."""
VARY = {"reserve_tokens": ["4k", "8k"], "cache": ["warm", "cold"]}
PYTHON = "import harness; harness."


@pytest.fixture(scope="module", autouse=True)
def warmed():
    """A first run also compiles modules and lists fonts."""
    cost_of(
        "-c", "import harness.cli, harness.experiment.run, matplotlib.font_manager", program=sys.executable
    )


def session(size):
    write_session(Path("session.jsonl"), 0, SESSION_MB * size)
    return "session.jsonl"


def sessions(size):
    for number in range(math.ceil(5 * size)):
        write_session(Path("sessions", f"{number}.jsonl"), number, SESSION_MB)
    return "sessions"


def sweep(rows, models):
    """At least that many request rows, with tool choices beside them."""
    vary = {"preamble_tokens": [1500, 3000], "cache": ["warm", "cold"], "reserve_tokens": [2048]}
    rows_a_session = models * 4 * 25 * 3  # Conditions, turns and repeats.
    turns = {f"session-{number}": 25 for number in range(math.ceil(rows / rows_a_session))}
    write_sweep(Path("run"), vary, [f"model-{n}" for n in range(models)], turns, budget_bytes=8 * 2**30)
    return ["report", "run", "--out", "a"], PYTHON + "write_report('run', 'b')"


# Each writes its input, of that many times the usual size, and returns the arguments and any Python.
def audit(size):
    return ["audit", session(size)], PYTHON + "audit_sessions('session.jsonl').data"


def audit_folder(size):
    return ["audit", sessions(size)], PYTHON + "audit_sessions('sessions').data"


def audit_out(size):
    return ["audit", session(size), "--out", "a"], PYTHON + "audit_sessions('session.jsonl').write_page('b')"


def check(size):
    Path("limits.toml").write_text('[total]\nalert = "12k"')
    return ["check", sessions(size), "--limits", "limits.toml"], None


def export(size):
    """Each request repeats the history, so a session ten times as long prints a hundred times as much."""
    return ["export", session(size)], None


def export_folder(size):
    return ["export", sessions(size)], None


def load_sessions(size):
    return None, PYTHON + f"load_sessions({sessions(size)!r})"


def fit(size):
    shape = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "vocab_size": 128256}
    shape |= {"model_type": "llama", "num_key_value_heads": 8, "max_position_embeddings": 2**20}
    Path("config.json").write_text(json.dumps(shape | {"num_hidden_layers": math.ceil(32 * size)}))
    return ["fit", "config.json", "--window", str(int(32768 * size)), "--budget", "64GiB"], None


def misses(size):
    outcomes = ["exact", "wrong_tool", "no_call"]
    rows = [choice(decision=f"s#{n}", outcome=outcomes[n % 3]) for n in range(int(1000 * size))]
    return ["misses", write_run(Path("run"), rows)], None


def run_dry(size):
    """With its trial of the engine, which stops after three seconds."""
    pytest.importorskip("llama_cpp")
    model = tiny_models.build("dense", "llama", ".", window=2**15)
    return ["run", write_scenario(Path(), model, VARY, [session(size)]), "--dry-run"], None


def run_tokens(size):
    """The command writes the report too, so Python is asked to."""
    path = write_scenario(Path(), f"{SMOL}:Q4_0", VARY, [session(size)], measure=["tokens"], window="32k")
    return ["run", path, "--out", "a"], PYTHON + f"write_report(harness.run_scenario({str(path)!r}, out='b'))"


def report(size):
    return sweep(1000 * size, 1)


def report_100k_rows_one_model(size):
    return sweep(10_000 * size, 1)


def report_100k_rows_twelve_models(size):
    return sweep(10_000 * size, 12)


def load_100k_rows(size):
    sweep(10_000 * size, 1)
    return None, PYTHON + "load_results('run')"


CASES = [
    audit, audit_folder, audit_out, check, export, export_folder, load_sessions, fit, misses, run_dry,
    run_tokens, report, report_100k_rows_one_model, report_100k_rows_twelve_models, load_100k_rows,
]  # fmt: skip


def note(benchmark, name, cost):
    seconds, _, peak_mib = cost
    benchmark.extra_info |= {f"{name}_seconds": round(seconds, 2), f"{name}_peak_mib": round(peak_mib)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_command_growth(benchmark, tmp_path, monkeypatch, case):
    costs = {"command": {}, "python": {}}

    def measure():
        for name, size in (("small", SCALE), ("large", 10 * SCALE)):
            (tmp_path / name).mkdir()
            monkeypatch.chdir(tmp_path / name)
            arguments, code = case(size)
            if arguments:
                costs["command"][name] = cost_of(*arguments)
            if code:
                costs["python"][name] = cost_of("-c", code, program=sys.executable)

    # The table's own time includes making the inputs. Read the figures below it.
    benchmark.pedantic(measure, rounds=1)
    for way, measured in costs.items():
        for name, cost in measured.items():
            note(benchmark, f"{way}_{name}", cost)
        if measured:
            benchmark.extra_info[f"{way}_ratio"] = round(measured["large"][0] / measured["small"][0], 1)
    if (rows := tmp_path / "large" / "run" / "requests.jsonl").exists():
        benchmark.extra_info["large_rows"] = rows.read_bytes().count(b"\n")
        rows.unlink()


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        pytest.param("preamble-bench", ["--help"], id="help"),
        pytest.param("preamble-bench", ["run", "--help"], id="run_help"),
        pytest.param("preamble-bench", ["doctor"], id="doctor"),
        pytest.param("python", ["-c", "import harness"], id="import"),
        pytest.param("python", ["-c", "pass"], id="bare_python"),
        # Starting nox and loading the noxfile, which is what it adds once its environment is there.
        pytest.param("nox", ["--list"], id="nox"),
    ],
)
def test_command_start(benchmark, monkeypatch, program, arguments):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)
    places = [Path(sys.executable).parent, root / ".venv" / "bin", *os.get_exec_path()]
    if not (found := shutil.which(program, path=os.pathsep.join(map(str, places)))):
        pytest.skip(f"{program} is not on the PATH")
    costs, rounds = [], 1 if "doctor" in arguments else 5
    benchmark.pedantic(lambda: costs.append(cost_of(*arguments, program=found)), rounds=rounds)
    note(benchmark, "median", sorted(costs)[len(costs) // 2])
