import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from harness.experiment import recall
from harness.experiment.inputs import Options, read_inputs
from harness.experiment.progress import Progress
from harness.experiment.recall import Unanswered, ask_questions, judge, plan_questions
from harness.prompts.calls import SYNTAXES
from harness.report import write_report
from harness.results.folder import RunFolder
from harness.results.rows import RecallRow
from tests import tiny_models
from tests.conftest import SMOL
from tests.runs import rows, run, write_scenario

KEYS = {"measure": ["tokens"], "max_requests": 6, "recall_probes": 4}


def planned(folder, vary=None, **keys):
    inputs = read_inputs(write_scenario(folder, f"{SMOL}:Q4_0", vary, **KEYS | keys), Options(), print)
    return inputs.plans[0], inputs.scenario


def asked(folder, plan, scenario, ask):
    with RunFolder.open(folder / "run", {}, {}) as run_folder:
        ask_questions(plan, scenario, ask, run_folder, Progress())
        return run_folder.rows(RecallRow)


def look_up(prompt, _settings):
    """A reader with perfect recall of its prompt."""
    subject = re.search(r"what is the (.*?)\?|what (milestone)", prompt.messages[-1].text)
    found = re.search(rf"{subject[1] or subject[2]} (is )?\w\w-\d+", prompt.text)
    return found[0] if found else "I don't know."


@pytest.fixture(scope="module")
def question(tmp_path_factory):
    return plan_questions(*planned(tmp_path_factory.mktemp("recall")))[0]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("It is VALUE.<|im_end|>", "recalled"),
        ("**LOWER**", "recalled"),
        ("It is VALUE, but let me check. <tool_call>[", "recalled"),
        ("<think>It is VALUE.</think>I don't know.", "admitted_unknown"),
        ("<think>It may be VALUE", "no_answer"),
        ("I don't know. <tool_call>[", "fetched_again"),
        ('{"name": "read", "arguments": {"path": "AGENTS.md"}}', "fetched_again"),
        ("That was not mentioned in 2026.", "admitted_unknown"),
        ("I can\u2019t find it.", "admitted_unknown"),
        ("It is VALUE7.", "invented"),
        ("You said AA-1234.", "invented"),
        ('The booking is "harbour".', "invented"),
        ("42", "invented"),
        ("A booking is a way to keep a place.", "no_answer"),
        ("", "no_answer"),
    ],
)
def test_classes(question, reply, outcome):
    value = question.probe.value
    reply = reply.replace("VALUE", value).replace("LOWER", value.lower().replace("-", " "))
    assert judge(reply, question, SYNTAXES[0]) == outcome


def test_a_fact_is_lost_with_the_history_that_held_it(tmp_path):
    plan, scenario = planned(tmp_path, {"reserve_tokens": [0, 7100]}, keep_recent_tokens=64)
    found = asked(tmp_path, plan, scenario, look_up)
    assert all(row.outcome == ("recalled" if row.in_prompt else "admitted_unknown") for row in found)
    lost = [row for row in found if not row.in_prompt]
    assert {row.condition["reserve_tokens"] for row in lost} == {7100}
    assert "goal" in {row.planted_in for row in lost} and "preamble" not in {row.planted_in for row in lost}
    assert not re.search(r"[A-Z]{2}-\d{4}|discount", (tmp_path / "run" / "recalls.jsonl").read_text())


def test_the_question_starts_no_task_and_loads_no_tool(tmp_path):
    plan, scenario = planned(tmp_path, history="fresh", tool_loading="lazy", recall_probes=24)
    last = plan.cells[0].steps[-1].prompt
    for question in plan_questions(plan, scenario):
        assert question.prompt.preamble.tools == last.preamble.tools
        assert len(question.prompt.messages) == len(last.messages) + 2


def test_equal_prompts_are_asked_once_and_share_their_prefix(tmp_path):
    prompts = []
    plan, scenario = planned(tmp_path, {"reserve_tokens": [0, 100], "cache": ["warm", "cold"]})
    found = asked(tmp_path, plan, scenario, lambda prompt, _: prompts.append(prompt) or "")
    assert (len(found), len(prompts)) == (8, 4)
    assert all(len(p.tokens) - p.tokens.shared_with(prompts[0].tokens) < 35 for p in prompts)


def test_a_resumed_run_asks_only_what_got_no_answer(tmp_path):
    def crash_on_the_goal(prompt, settings):
        if "milestone" in prompt.messages[-1].text:
            raise Unanswered("crashed")
        return look_up(prompt, settings)

    plan, scenario = planned(tmp_path)
    first = asked(tmp_path, plan, scenario, crash_on_the_goal)
    second = asked(tmp_path, plan, scenario, lambda *_: "")
    assert Counter(row.outcome for row in first) == {"recalled": 3, "crashed": 1}
    assert Counter(row.outcome for row in second) == {"recalled": 3, "no_answer": 1}


def test_the_worker_is_closed_before_another_writes_summaries(tmp_path, monkeypatch):
    plan, scenario = planned(tmp_path, history="compact")
    cell, events = plan.cells[0], []
    writing = replace(cell, condition=cell.condition.model_copy(update={"summaries": "model"}))
    host = SimpleNamespace(model=plan.model, close=lambda: events.append("close"))
    bench = SimpleNamespace(host=host, scenario=scenario, folder=None, progress=None)
    monkeypatch.setattr(recall, "ask_questions", lambda *_: events.append("ask"))
    for each in (cell, writing):
        recall.measure_recall(replace(plan, cells=(each,)), bench)
    assert events == ["ask", "close", "ask"]


def test_a_prompt_beyond_the_window_is_not_asked(tmp_path):
    assert {row.outcome for row in asked(tmp_path, *planned(tmp_path, window=800), None)} == {"overflow"}


@pytest.mark.parametrize("engine", tiny_models.ENGINES)
def test_real_engines_answer_and_are_reported(tmp_path, tiny_name, engine):
    keys = {"measure": ["recall"], "max_requests": 2, "recall_probes": 3, "max_reply_tokens": 6}
    folder = run(tmp_path, tiny_name(tiny_models.KINDS[0], engine), **keys)
    found = rows(folder, "recalls")
    assert [row["in_prompt"] for row in found] == [True] * 3
    # Random weights know nothing.
    assert {row["outcome"] for row in found} <= {"no_answer", "invented"}
    assert "the baseline recalls only 0%" in " ".join(write_report([folder]).text.split())
