from dataclasses import replace

import pytest

from harness.engines.worker import Worker
from harness.experiment.choice import classify
from harness.sessions.model import ToolCall
from harness.tools.definition import Tool
from tests import tiny_models
from tests.conversations import TOOLS
from tests.runs import FIX_BUG, rows, run

OFFERED = {tool.name: tool for tool in (*TOOLS, replace(TOOLS[0], name="read_file", twin_of="read"))}
CALL = '<tool_call>[{"name": "%s", "arguments": {"command": "ls"}}]</tool_call>'


@pytest.mark.parametrize(
    ("name", "arguments", "outcome"),
    [
        ("read", {"path": "a"}, "exact"),
        ("read_file", {"path": "a"}, "twin"),
        ("scan", {"path": "a"}, "wrong_tool"),
        ("cat", {"path": "a"}, "unknown_tool"),
        ("read", {"file": "a"}, "bad_arguments"),
        ("read_file", {"path": 3}, "bad_arguments"),
    ],
)
def test_classes(name, arguments, outcome):
    assert classify(ToolCall("", name, arguments), ["read"], OFFERED) == outcome


@pytest.mark.parametrize("schema", [{"type": "nonsense"}, {"$ref": "#/missing"}, {"$schema": 3}])
def test_a_broken_schema_is_not_held_against_the_model(schema):
    assert Tool("t", "", schema).accepts({"a": 1})


@pytest.mark.parametrize("engine", tiny_models.ENGINES)
@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_real_engines_answer_the_same_decisions_under_each_prompt(tmp_path, tiny_name, kind, engine):
    vary = {"duplicate_tools": [0, 2], "cache": ["warm", "cold"]}
    keys = {"measure": ["tool_choice"], "max_requests": 6, "max_decisions": 3, "max_reply_tokens": 6}
    found = rows(run(tmp_path, tiny_name(kind, engine), vary, **keys), "choices")
    assert [(row["condition"], row["tools_offered"]) for row in found[::3]] == [
        ({"duplicate_tools": 0}, 4), ({"duplicate_tools": 2}, 6)
    ]  # fmt: skip
    assert [row["decision"] for row in found[:3]] == [row["decision"] for row in found[3:]]
    # Random weights write no calls.
    assert {row["outcome"] for row in found} <= {"cut_off", "no_call", "exact"}
    assert {row["chosen"] for row in found} == {None}


@pytest.mark.parametrize(
    ("reply", "outcome", "chosen"),
    [
        ("Let me look.\n" + CALL % "bash", "exact", "bash"),
        (CALL % "run_command", "twin", "run_command"),
        (CALL % "private-words", "unknown_tool", None),
        ("<tool_call>[{oops<|im_end|>", "malformed", None),
        ("Fixed it.<|im_end|>", "no_call", None),
        ("and so on " * 100, "cut_off", None),
    ],
)
def test_what_is_generated_is_classified(tmp_path, tiny, tiny_name, monkeypatch, reply, outcome, chosen):
    ids = tiny("dense", "llama")[0].tokenizer.encode(reply).tolist()
    monkeypatch.setattr(Worker, "generate", lambda _, count, __: [ids.pop(0) for _ in ids[:count]])
    keys = {"measure": ["tool_choice"], "max_requests": 1, "max_reply_tokens": 120, "duplicate_tools": 4}
    (row,) = rows(run(tmp_path, tiny_name("dense", "llama"), **keys), "choices")
    assert (row["expected"], row["outcome"], row["chosen"]) == (["bash"], outcome, chosen)


def test_a_prompt_beyond_the_window_is_not_scored(tmp_path, tiny_name):
    folder = run(tmp_path, tiny_name("dense", "llama"), measure=["tool_choice"], window=256, max_requests=1)
    assert [row["outcome"] for row in rows(folder, "choices")] == ["overflow"]


def test_a_garbled_recorded_call_is_no_decision(tmp_path, tiny_name):
    session = tmp_path / "garbled.jsonl"
    session.write_text(
        FIX_BUG.read_text().replace('"name": "bash", "arguments"', '"name": "cat ~/diary", "arguments"', 1)
    )
    keys = {"measure": ["tool_choice"], "max_requests": 2, "max_reply_tokens": 1, "sessions": [session]}
    found = rows(run(tmp_path, tiny_name("dense", "llama"), **keys), "choices")
    assert [row["decision"] for row in found] == ["garbled#1"]
