import json
import re
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from harness.experiment.inputs import Options, read_inputs
from harness.experiment.recall import plan_questions
from harness.sessions.reading import read_preamble, read_sessions
from harness.shipped import DATA, SUITES
from scripts.recorder import record
from tests.conftest import SMOL

SCRIPTS = Path(__file__).parents[1] / "scripts" / "sessions"
REQUESTS = {
    "fix-bug": 16,
    "add-feature": 25,
    "write-tests": 20,
    "refactor": 35,
    "investigate": 60,
    "account-a": 30,
}
ADVICE = sorted(path.stem for path in SCRIPTS.glob("advice/*.yaml"))
TWINS = {"run_command", "read_file", "search_files", "find_files", "list_directory"}


def session_path(name):
    return DATA / ("sessions-advice" if name in ADVICE else "sessions") / f"{name}.jsonl"


def count_fields(schema):
    fields = schema.get("items", schema).get("properties", {})
    return len(fields) + sum(map(count_fields, fields.values()))


@pytest.mark.parametrize("name", REQUESTS)
def test_a_session_has_its_requests_and_a_recorded_preamble(name):
    (session,) = read_sessions([session_path(name)])
    assert len(session.requests) == REQUESTS[name]
    assert session.skipped_lines == 0
    assert not any(request.preamble.inferred or request.compaction for request in session.requests)


@pytest.mark.parametrize("name", [*REQUESTS, *ADVICE])
def test_every_call_has_valid_arguments_and_a_result(name):
    # From the file itself, because the reader supplies missing results.
    lines = session_path(name).read_text(encoding="utf-8").splitlines()[1:]
    system, *messages = [json.loads(line)["message"] for line in lines]
    schemas = {tool["name"]: tool["parameters"] for tool in system["toolsAdded"]}
    calls = [block for message in messages for block in message["content"] if block["type"] == "toolCall"]
    assert calls
    assert [call["id"] for call in calls] == [m["toolCallId"] for m in messages if m["role"] == "toolResult"]
    for call in calls:
        schema = schemas[call["name"]] | {"additionalProperties": False}
        Draft202012Validator(schema).validate(call["arguments"])


def test_account_a_has_its_large_tool_and_unused_twins():
    (session,) = read_sessions([session_path("account-a")])
    tools = {tool.name: tool for tool in session.requests[0].preamble.tools}
    called = {call.name for request in session.requests for call in request.reply.calls}
    assert count_fields(tools["subagent"].parameters) == 184
    assert tools.keys() - called >= TWINS


def test_the_captured_preamble_is_that_of_the_session():
    captured = read_preamble(DATA / "account-a-preamble.json")
    recorded = read_preamble(session_path("account-a"))
    assert captured.system_text == recorded.system_text
    assert [tool.as_openai() for tool in captured.tools] == [tool.as_openai() for tool in recorded.tools]


def test_the_catalogue_is_large_valid_and_apart_from_the_sessions_tools():
    catalogue = json.loads((DATA / "catalogue.json").read_text(encoding="utf-8"))["tools"]
    tools = catalogue + [vars(tool) for tool in read_preamble(session_path("account-a")).tools]
    assert len(catalogue) >= 136
    assert len({tool["name"] for tool in tools}) == len(tools)
    for tool in tools:
        Draft202012Validator.check_schema(tool["parameters"])


def test_the_filler_is_varied_and_names_no_built_in_tool():
    text = (DATA / "filler.txt").read_text(encoding="utf-8")
    assert len(set(text.splitlines())) >= 100
    assert not re.findall(r"\b(read|bash|edit|write|grep|find|ls)\b", text, re.IGNORECASE)


def test_no_path_of_the_recording_machine_is_shipped():
    for path in DATA.rglob("*.json*"):
        text = path.read_text(encoding="utf-8")
        assert not re.findall(r"/(?:tmp|root|work|opt|var|Users|home(?!/dev/))/\S*", text), path.name


@pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info[:2] != (3, 11),
    reason="tracebacks and command output differ on other systems and Python versions",
)
@pytest.mark.parametrize("script", ["fix-bug", "advice/noisy-bugs", "advice/startup-tax"])
def test_the_recorder_reproduces_a_shipped_session(script):
    lines = session_path(Path(script).name).read_text(encoding="utf-8").splitlines()
    assert record(SCRIPTS / f"{script}.yaml") == [json.loads(line) for line in lines]


@pytest.mark.parametrize("suite", ["quiet-tools", "small-window", "lazy-priority", "startup-caps"])
def test_every_variant_of_a_suite_changes_prompts_that_fit_the_window(tmp_path, suite):
    if suite == "small-window":
        pytest.importorskip("onnxruntime")
    text = re.sub("measure = .*", 'measure = ["tokens"]', (SUITES / f"{suite}.toml").read_text())
    (tmp_path / "suite.toml").write_text(text.replace('"data/', f'"{DATA}/'))
    inputs = read_inputs(tmp_path / "suite.toml", Options(models=[f"{SMOL}:Q4_0"]), print)
    (plan,) = inputs.plans
    prompts = {}
    for cell in plan.cells:
        assert cell.row.outcome == "ok" and all(step.script for step in cell.steps)
        prompts.setdefault(cell.values["variant"], []).extend(step.prompt.text for step in cell.steps)
    assert len(set(map(tuple, prompts.values()))) == len(prompts)
    assert len(inputs.sessions) >= 4
    questions = plan_questions(plan, inputs.scenario)
    assert len(questions) == len(plan.cells) * inputs.scenario.recall_probes
    assert all(question.fits for question in questions)
