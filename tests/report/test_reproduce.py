import json
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from harness.cli import app
from harness.errors import UserError
from harness.experiment import record
from harness.experiment.inputs import Options, read_inputs
from harness.report.reproduce import reproduction
from harness.shipped import DATA
from tests.servers.doubles import Double, serving
from tests.servers.running import write_session

RESULTS = Path(__file__).parents[2] / "results"
PUBLISHED = sorted(set(RESULTS.rglob("run.json")) - set(RESULTS.glob("local/**/run.json")))
OWN = """
title = "Mine"
sessions = ["../a/session.json", "../b/session.json", "../--Users-zed-shop--"]
models = [{model}]
window = "4k"
measure = ["tokens"]
cache = "cold"
template_variables = {{ enable_thinking = false }}
[vary]
reserve_tokens = ["25%", "off"]
[variants]
"no bash" = {{ without_tools = ["bash"] }}
same = {{}}
"""


@pytest.fixture
def planned(monkeypatch):
    """A command line's words to the run.json that it starts with. The real options are parsed."""

    class Planned(Exception):
        pass

    def plan(scenario, options):
        inputs = read_inputs(scenario, options, lambda _: None)
        info = record.describe(inputs, {})
        raise Planned(info | {"identity": record.identity(info, inputs)})

    def run(words):
        with pytest.raises(Planned) as found:
            get_command(app).main(list(map(str, words)), standalone_mode=False)
        return json.loads(json.dumps(found.value.args[0]))

    monkeypatch.setattr("harness.experiment.run.run_scenario", plan)
    return run


@pytest.fixture
def repeated(planned, tmp_path, monkeypatch):
    """Plans the reproduction in a new folder, with the private files copied to the given names."""

    def repeat(info, files=None, scenario_file="scenario.toml"):
        found, folder = reproduction(info, scenario_file), tmp_path / "report"
        folder.mkdir()
        (folder / scenario_file).write_text(found.scenario_toml)
        for name, source in (files or {}).items():
            assert name in " ".join(found.notes)
            (folder / name).parent.mkdir(exist_ok=True)
            (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, folder / name)
        monkeypatch.chdir(folder)
        assert str(tmp_path) not in repr(found)
        return planned(shlex.split(found.command)[1:])

    return repeat


def test_a_suite_needs_no_file(planned, repeated):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0"
    info = planned(["run", "quickstart", "--model", model, "--window", "3k", "--budget", "3GB", "--exact"])
    found = reproduction(info, "scenario.toml")
    assert found.command == "preamble-bench run scenario.toml --exact --budget 3GB"
    assert "quickstart" in found.notes[0] and "private" not in " ".join(found.notes)
    assert repeated(info)["identity"] == info["identity"]


@pytest.mark.parametrize("engine", ["llama", "mlx"])
def test_own_scenario_with_a_local_model(planned, repeated, tiny_name, tmp_path, engine):
    model = Path(tiny_name("dense", engine))
    sessions = [write_session(tmp_path / n, size) for n, size in (("a", 100), ("b", 200))]
    folder = write_session(tmp_path / "--Users-zed-shop--", 300).parent
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "mine.toml").write_text(OWN.format(model=json.dumps(str(model))))
    info = planned(["run", tmp_path / "own" / "mine.toml"])
    assert "zed" not in json.dumps(info)
    files = {"session.json": sessions[0], "2/session.json": sessions[1], "sessions/": folder}
    local = model.with_name(model.name.partition(":")[0])
    again = repeated(info, files | {local.name: local}, "-my scenario.toml")
    assert again["identity"] == info["identity"] and again["scenario"] == info["scenario"]


def test_options_and_awkward_names(planned, repeated, tiny_name, tmp_path):
    model = shutil.copy(tiny_name("dense", "llama"), tmp_path / "-it's $(a) model.gguf")
    session = write_session(tmp_path).rename(tmp_path / "-x; rm.JSON")
    template, tools = tmp_path / "secret.jinja", DATA / "task-tools.json"
    template.write_text("{{ tools | tojson }}{{ messages | tojson }}")
    # Only --sessions takes the decisions from the tasks, so it has to stay an option.
    scenario = tmp_path / "s.toml"
    scenario.write_text('measure = ["tokens"]\ndecisions = "tasks"\ntool_count = 4')
    options = ["--chat-template", template, "--tools", tools, "--preamble", session, "--model", model]
    info = planned(["run", scenario, "--sessions", session, "--sessions", "shipped:fix-bug.jsonl", *options])
    files = {"chat-template.jinja": template, "tools.json": tools, "preamble.json": session}
    again = repeated(info, files | {"x-rm.json": session, model.name: model})
    assert again["identity"] == info["identity"] and again["invocation"] == info["invocation"]


def test_a_server_keeps_only_its_port(planned, repeated, tiny_name):
    tokenizer = Path(tiny_name("dense", "llama"))
    with serving(Double()) as double:
        url = double.url.replace("//", "//zed:hunter2@") + "#some/model"
        info = planned(["run", "cache-doctor", "--model", url, "--tokenizer", tokenizer, "--timeout", "7.5"])
        again = repeated(info, {tokenizer.name: tokenizer})
    assert again["identity"] == info["identity"] and again["invocation"]["timeout_seconds"] == 7.5
    assert "hunter2" not in json.dumps(info) and "127.0.0.1" not in json.dumps(info)


def test_user_steps_and_masked_settings_are_noted(tiny_name, tmp_path):
    scenario = tmp_path / "s.toml"
    scenario.write_text(
        'measure = ["tokens"]\nuser_steps = ["mine"]\ntemplate_variables = { cwd = "/Users/zed/shop" }'
    )
    options = Options([tiny_name("dense", "llama")], [write_session(tmp_path)], steps={"mine": lambda r: r})
    info = record.describe(read_inputs(scenario, options, print), {})
    notes = " ".join(reproduction(info, "scenario.toml").notes)
    assert "from Python" in notes and "stands for something private" in notes
    assert "zed" not in json.dumps(info)


def test_an_unknown_shipped_session_is_refused(tiny_name):
    options = Options([tiny_name("dense", "llama")], [Path("shipped:*.jsonl")])
    with pytest.raises(UserError, match="Name a shipped session"):
        read_inputs("quickstart", options, print)


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.parent.name)
def test_published_runs_name_only_shipped_sessions(path):
    info = json.loads(path.read_text())
    found = reproduction(info, "scenario.toml")
    assert all(name.startswith("shipped:") for name in tomllib.loads(found.scenario_toml).get("sessions", []))
    assert ("did not record" in " ".join(found.notes)) == ("invocation" not in info)


def test_a_run_without_its_command(planned, repeated, tmp_path):
    info = planned(["run", "quickstart", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0"])
    del info["invocation"]
    assert repeated(info)["identity"] == info["identity"]
    # The user's own session, under a shipped one's name.
    info["sessions"][0]["sha256"] = "0" * 64
    assert "private" in reproduction(info, "scenario.toml").notes[0]
