import json
import os
import stat
from dataclasses import replace

import pytest

from harness.experiment.decisions import plan_decisions
from harness.experiment.generation import Generator
from harness.experiment.inputs import Options, read_inputs
from harness.experiment.scoring import judge_call, judge_text
from harness.results.misses import misses_folder
from harness.sessions.export import chat_body
from harness.sessions.model import ToolCall
from harness.shipped import DATA
from harness.tools.definition import Tool
from harness.tools.twins import make_twins
from tests import tiny_models
from tests.conftest import SMOL
from tests.conversations import shipped
from tests.runs import FIX_BUG, command, info, rows, run, write_scenario

CALL = '<tool_call>[{"name": "%s", "arguments": {"command": "ls"}}]</tool_call>'


def decisions(folder, vary=None, sessions=(), **keys):
    path = write_scenario(folder, f"{SMOL}:Q4_0", vary, sessions, measure=["tool_choice"], **keys)
    inputs = read_inputs(path, Options(), print)
    return plan_decisions(inputs.plans[0], inputs.scenario)


@pytest.fixture(scope="module")
def asking(tmp_path_factory):
    """A task that wants this tool, with all seven twinned in this way."""
    kinds = {"twin_kind": ["identical", "renamed_parameters", "near_miss"]}
    every = decisions(tmp_path_factory.mktemp("asking"), kinds, duplicate_tools=7, max_decisions=80)
    return lambda tool, kind: next(
        d for d in every if (d.expected[:1], d.values["twin_kind"], d.arm) == (tool, kind, "main")
    )


@pytest.mark.parametrize(
    ("wanted", "kind", "name", "arguments", "outcome"),
    [
        ("read", "identical", "read", {"path": "a"}, "exact"),
        ("read", "identical", "read_file", {"path": "a"}, "twin"),
        ("read", "identical", "run_command", {"command": "a"}, "wrong_tool"),
        ("read", "identical", "cat", {"path": "a"}, "unknown_tool"),
        ("read", "identical", "read", {"file": "a"}, "bad_arguments"),
        ("read", "identical", "read_file", {"path": 3}, "bad_arguments"),
        ("grep", "identical", "run_command", {"command": "grep a"}, "twin"),
        ("read", "near_miss", "read_size", {"path": "a"}, "near_miss"),
        ("read", "near_miss", "bash_syntax", {"command": "a"}, "wrong_tool"),
        ("read", "renamed_parameters", "read_file", {"location": "a"}, "twin"),
        ("read", "renamed_parameters", "read_file", {"path": "a"}, "bad_arguments"),
        # The schemas alone would pass these two.
        ("read", "renamed_parameters", "read", {"path": "a", "start": 2}, "bad_arguments"),
        ("ls", "renamed_parameters", "list_directory", {"path": "a"}, "bad_arguments"),
    ],
)
def test_calls_are_classed(asking, wanted, kind, name, arguments, outcome):
    assert judge_call(asking((wanted,), kind), ToolCall("", name, arguments), "").outcome == outcome


def test_calling_nothing_is_right_only_where_nothing_is_needed(asking):
    assert judge_text(asking((), "identical"), "You are welcome.").outcome == "exact"
    assert judge_text(asking(("read",), "identical"), "You are welcome.").outcome == "no_call"
    assert judge_call(asking((), "identical"), ToolCall("", "ls", {}), "").outcome == "wrong_tool"


@pytest.mark.parametrize("schema", [{"type": "nonsense"}, {"$ref": "#/missing"}, {"$schema": 3}])
def test_a_broken_schema_is_not_held_against_the_model(schema):
    assert Tool("t", "", schema).accepts({"a": 1})


def test_every_arm_gets_the_same_decisions_in_the_same_tool_order(tmp_path):
    vary = {"duplicate_tools": [0, 3], "twin_placement": ["beside", "replace"]}
    keys = {"max_decisions": 40, "max_generated": 12, "choice_modes": ["generate", "probability"]}
    samples = {}
    for each in decisions(tmp_path, vary, **keys):
        arm = (each.values.get("twin_placement"), each.arm)
        samples.setdefault(each.mode, {}).setdefault(arm, set()).add((each.name, each.tool_order))
        assert (next(iter(each.tools)) == "read") == (each.tool_order == 0) or arm[0] == "replace"
        assert each.expected or each.mode == "generate"
    for by_arm in samples.values():
        assert set(by_arm) == {
            (None, "main"),
            ("beside", "main"),
            ("beside", "unrelated"),
            ("replace", "main"),
        }
        assert len(set(map(frozenset, by_arm.values()))) == 1
    assert sorted(order for _, order in samples["generate"][None, "main"]) == sorted([0, 1, 2, 3] * 3)
    assert len(samples["probability"][None, "main"]) > 12


def test_a_users_own_twin_is_no_error(tmp_path):
    found = decisions(tmp_path, sessions=[DATA / "sessions" / "account-a.jsonl"], max_requests=4)
    reading = next(each for each in found if each.expected == ("read",))
    assert judge_call(reading, ToolCall("", "read_file", {"path": "a"}), "").outcome in (
        "twin",
        "bad_arguments",
    )
    assert reading.is_right("read_file")
    assert {each.tool_order for each in found} == {0}


def test_named_sessions_take_the_place_of_the_tasks(tmp_path):
    path = write_scenario(tmp_path, f"{SMOL}:Q4_0", measure=["cost", "tool_choice"], decisions="Tasks")
    for sessions, source in (((), "shipped tasks"), ((FIX_BUG,), "fix-bug")):
        inputs = read_inputs(path, Options(sessions=sessions), print)
        assert {d.cell.session.name for d in plan_decisions(inputs.plans[0], inputs.scenario)} == {source}
        assert [cell.session.name for cells in inputs.plans[0].groups() for cell in cells] == ["fix-bug"]


@pytest.mark.parametrize("engine", tiny_models.ENGINES)
@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_real_engines_answer_in_both_modes(tmp_path, tiny_name, kind, engine):
    vary = {"duplicate_tools": [0, 2], "cache": ["warm", "cold"]}
    keys = {"measure": ["tool_choice"], "max_requests": 3, "max_decisions": 2, "max_reply_tokens": 6}
    keys |= {"choice_modes": ["generate", "probability"], "tool_orders": 1}
    found = rows(run(tmp_path, tiny_name(kind, engine), vary, **keys), "choices")
    assert len(found) == 12
    assert {(r["condition"]["duplicate_tools"], r["arm"], r["tools_offered"]) for r in found} == {
        (0, "main", 4), (2, "main", 6), (2, "unrelated", 6)
    }  # fmt: skip
    # Random weights write no calls.
    assert {row["outcome"] for row in found if row["mode"] == "generate"} <= {"cut_off", "no_call"}
    for row in found:
        assert row["mode"] == "generate" or sum(row["probabilities"].values()) == pytest.approx(1, abs=1e-4)


def say(monkeypatch, model, reply):
    ids = model.tokenizer.encode(reply).tolist()
    growing = lambda _, __, ___, limit, ____: (ids[:end] for end in range(1, min(limit, len(ids)) + 1))  # noqa: E731
    monkeypatch.setattr(Generator, "reply", growing)


@pytest.mark.parametrize(
    ("reply", "outcome", "chosen", "detail"),
    [
        ("Let me look.\n" + CALL % "bash", "exact", "bash", None),
        (CALL % "run_command", "twin", "run_command", None),
        ((CALL % "bash").replace("}]", '}, {"name": "cat", "arguments": {}}]'), "exact", "bash", None),
        (f"<think>{CALL % 'read'}</think>{CALL % 'bash'}", "exact", "bash", None),
        (CALL % "private-words", "unknown_tool", None, None),
        ("<tool_call>[{oops<|im_end|>", "malformed", None, None),
        ('```json\n{"name": "bash", "arguments": {}}\n```<|im_end|>', "malformed", "bash", "plain_text"),
        ("Fixed it.<|im_end|>", "no_call", None, None),
        ("and so on " * 30 + CALL % "bash", "no_call", None, "prose_limit"),
        ("<think>" + "and so on " * 200, "cut_off", None, None),
    ],
)
def test_what_is_generated_is_classified(
    tmp_path, tiny, tiny_name, monkeypatch, reply, outcome, chosen, detail
):
    say(monkeypatch, tiny("dense", "llama")[0], reply)
    keys = {"measure": ["tool_choice"], "max_requests": 1, "max_reply_tokens": 300, "max_prose_tokens": 70}
    (row, _) = sorted(
        rows(run(tmp_path, tiny_name("dense", "llama"), duplicate_tools=4, **keys), "choices"),
        key=lambda row: row["arm"],
    )
    assert (row["expected"], row["outcome"], row["chosen"], row["detail"]) == (
        ["bash"],
        outcome,
        chosen,
        detail,
    )


def test_a_miss_can_be_read_here_but_is_not_in_the_run(tmp_path, tiny, tiny_name, monkeypatch):
    say(monkeypatch, tiny("dense", "llama")[0], "My \x1b[2Jsecret reply.<|im_end|>")
    folder = run(tmp_path, tiny_name("dense", "llama"), measure=["tool_choice"], max_requests=1)
    assert "no_call" in command("misses", folder).stdout
    shown = command("misses", folder, 1).stdout
    assert "secret reply." in shown and "You are a coding agent" in shown and "\x1b" not in shown
    assert not any(b"secret" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    (kept,) = misses_folder(info(folder)).iterdir()
    assert (stat.S_IMODE(kept.stat().st_mode), stat.S_IMODE(kept.parent.stat().st_mode)) == (0o600, 0o700)
    assert "There is no miss 2" in command("misses", folder, 2).stderr
    elsewhere = command(
        "misses", folder, 1, env=os.environ | {"PREAMBLE_BENCH_CACHE": str(tmp_path / "other")}
    )
    assert "stay on the machine" in elsewhere.stderr


def test_a_prompt_beyond_the_window_is_not_scored(tmp_path, tiny_name):
    keys = {"measure": ["tool_choice"], "choice_modes": ["generate", "probability"], "max_requests": 1}
    folder = run(tmp_path, tiny_name("dense", "llama"), window=256, **keys)
    assert [row["outcome"] for row in rows(folder, "choices")] == ["overflow"] * 2


def test_a_syntax_that_we_cannot_read_is_not_scored(tmp_path, tiny_name):
    template = tmp_path / "odd.jinja"
    template.write_text("{{ tools }}{% for m in messages %}{{ m.content }} {{ m.tool_calls }}\n{% endfor %}")
    keys = {"measure": ["tool_choice"], "max_requests": 1}
    folder = run(tmp_path, tiny_name("dense", "llama"), chat_template=template, **keys)
    assert [row["outcome"] for row in rows(folder, "choices")] == ["unparsed_syntax"]


def test_a_garbled_recorded_call_is_no_decision(tmp_path):
    session = tmp_path / "garbled.jsonl"
    session.write_text(
        FIX_BUG.read_text().replace('"name": "bash", "arguments"', '"name": "cat ~/diary", "arguments"', 1)
    )
    assert [each.name for each in decisions(tmp_path, sessions=[session], max_requests=2)] == ["garbled#1"]


def test_the_shipped_tasks_keep_their_rules():
    tasks = [json.loads(line) for line in (DATA / "tasks.jsonl").read_text().splitlines()]
    listed = json.loads((DATA / "task-tools.json").read_text())["tools"]
    tools = {tool["name"]: Tool(**tool) for tool in listed}
    assert len({task["user"] for task in tasks}) == len(tasks) >= 200
    for task in tasks:
        assert set(task["acceptable"]) <= set(tools)
        assert not {step["tool"] for step in task.get("steps", ())} & set(task["acceptable"])
        if answer := task["acceptable"] and task["answer"]:
            assert answer["tool"] in task["acceptable"] and tools[answer["tool"]].accepts(answer["arguments"])


def test_an_endless_call_on_a_task_is_cut_off_early(tmp_path, tiny, tiny_name, monkeypatch):
    say(monkeypatch, tiny("dense", "llama")[0], CALL.replace("ls", "ls -a " * 100) % "bash")
    keys = {"measure": ["tool_choice"], "max_decisions": 1, "sessions": ()}
    assert [
        row["outcome"] for row in rows(run(tmp_path, tiny_name("dense", "llama"), **keys), "choices")
    ] == ["cut_off"]


def test_the_own_twins_suite_tries_a_users_twins_in_every_place(tmp_path):
    last = shipped("fix-bug").requests[-1]
    tools = (*last.preamble.tools, *make_twins(last.preamble.tools, 2, last.preamble.tools))
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(chat_body(replace(last, preamble=replace(last.preamble, tools=tools)))))
    inputs = read_inputs("own-twins", Options(models=[f"{SMOL}:Q4_0"], sessions=[path]), print)
    found = plan_decisions(inputs.plans[0], inputs.scenario)
    assert {(d.values["own_twins"], d.arm, len(d.tools), "read_file" in d.tools) for d in found} == {
        ("removed", "main", 4, False),
        ("beside", "main", 6, True),
        ("beside", "unrelated", 6, False),
        ("replace", "main", 4, True),
    }
    assert all(d.is_right("read_file") for d in found if d.expected == ("read",))
