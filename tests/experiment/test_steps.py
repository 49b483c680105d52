"""Steps in whole runs: their rows, the real embedder, the model as writer, and users' own steps."""

import json
import runpy
import stat
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings

from harness.errors import UserError
from harness.experiment import embedding, writing
from harness.experiment.inputs import Options, read_inputs
from harness.experiment.planner import make_plan
from harness.experiment.scenario import Scenario, read_scenario
from harness.models.cache import cache_folder
from harness.prompts.blocks import Blocks
from harness.prompts.probing import choose_template
from harness.sessions.model import Preamble
from tests.conversations import EVERY_TEMPLATE, PREAMBLE, conversations, renderer_for, shipped, template_id
from tests.runs import rows, write_scenario
from tests.steps import ISSUE, built, call, results, said, session, user

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_step.py"


def cells(model, made, window_tokens=8192, steps=None, **scenario):
    scenario = Scenario(title="t", **{"measure": ["tokens"]} | scenario)
    return make_plan(scenario, [made], model, choose_template(model), window_tokens, (), steps or {}).cells


def test_values_may_be_typed_loosely(tmp_path):
    vary = {"result_cap_tokens": ["Off", "25%"], "tool_loading": ["Top-K"], "file_cap_bytes": ["8 KB"],
            "entry_cap_bytes": ["4,500"], "tool_weight": [1, "0.1"],
            "compact_rule": ["Claude Code"]}  # fmt: skip
    conditions = read_scenario(write_scenario(tmp_path, "m", vary, history="Priority")).conditions(8192)
    same = {"tool_loading": "top_k", "file_cap_bytes": 8000, "entry_cap_bytes": 4500}
    assert [values for values, _ in conditions] == [
        same | {"result_cap_tokens": cap, "tool_weight": weight}
        for cap in ("off", 2048)
        for weight in ("1", "0.1")
    ]
    with pytest.raises(UserError, match="retries cannot be 'off'"):
        read_scenario(write_scenario(tmp_path, "m", retries="off"))
    with pytest.raises(UserError, match="file_cap_bytes cannot be 'big'"):
        read_scenario(write_scenario(tmp_path, "m", file_cap_bytes="big"))


def test_rows_count_absent_tools_and_dropped_requests(smol):
    made = session(user("Go on."), call(ISSUE, "a"), call(ISSUE, "b"), call("invented", "no such tool"))
    variants = {"lazy": {"tool_loading": "lazy"}, "script": {"tool_surface": "script"}}
    recorded, lazy, script = cells(smol, made, variants=variants)
    assert [(c.row.calling_requests, c.row.needed_tool_absent) for c in (recorded, lazy)] == [(3, 0), (3, 1)]
    assert (lazy.row.tools_offered, lazy.row.upper_bound, lazy.row.embedding_seconds) == (2, False, None)
    assert (script.row.requests_dropped, script.row.upper_bound) == (1, True)
    assert [step.request for step in script.steps] == [0, 2, 3]


def test_the_real_embedder_finds_by_meaning_and_every_cell_is_charged(smol):
    pytest.importorskip("onnxruntime")
    facts = [
        "The dog sleeps in the kitchen.",
        "Invoices are due after thirty days.",
        "The ferry leaves at noon.",
    ]
    made = session(
        user("Look."),
        *(call("read", fact) for fact in facts),
        said("Seen."),
        user("When must bills be paid?"),
    )
    fixed = {"history": "retrieve", "retrieved_exchanges": 1}
    one, other = cells(smol, made, fixed=fixed, vary={"result_cap_tokens": ["off", 500]})
    assert results(one.steps[-1].prompt) == facts[1:2]
    assert one.row.embedding_seconds == other.row.embedding_seconds > 0 and one.row.embedding_bytes > 2**24
    (top,) = cells(
        smol,
        session(user("Show me ticket 12 in the bug tracker.")),
        fixed={"tool_loading": "top_k", "top_k_tools": 1},
    )
    assert [tool.name for tool in top.steps[0].prompt.preamble.tools] == [ISSUE]


def test_what_is_missing_is_named(smol, monkeypatch):
    monkeypatch.setattr(embedding, "find_spec", lambda _: None)
    for fixed, remedy in [
        ({"history": "retrieve"}, "pip install .onnxruntime"),
        ({"history": "compact", "summaries": "model"}, "runs no weights"),
        ({"user_steps": "mine"}, "runs no code"),
    ]:
        with pytest.raises(UserError, match=remedy):
            cells(smol, session(user("Go.")), fixed=fixed)


def test_the_model_writes_once_and_privately(tiny_name, tmp_path, monkeypatch):
    axes = {"history": "compact", "used_results": "note", "summaries": "model", "summary_tokens": 12}
    path = write_scenario(
        tmp_path, tiny_name("dense", "llama"), window=2048, reserve_tokens=400, max_reply_tokens=4, **axes
    )

    def planned():
        return read_inputs(path, Options(), print).plans[0].cells[0]

    cell = planned()
    written = [step for step in cell.steps if step.kind == "summary"]
    assert len(written) > cell.row.compactions > 0 and all(step.script and step.reply for step in written)
    assert any("[Note by the model]" in step.prompt.text for step in cell.steps)
    files = list((cache_folder() / "summaries").rglob("reply"))
    assert files and {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    monkeypatch.delattr(writing.Host, "start")
    assert [step.prompt.text for step in planned().steps] == [step.prompt.text for step in cell.steps]


def test_the_example_saves_tokens(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path / "run")])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    before, after = (rows(tmp_path / "run", user_steps=name)[-1] for name in ("none", "short_failures"))
    assert after["prompt_tokens"] < before["prompt_tokens"]
    assert "def " not in json.dumps(rows(tmp_path / "run", "cells"))


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (lambda r: r.reply, "returned NoneType"),
        (lambda r: replace(r, messages=("text",)), "not a tuple of Message"),
        (lambda r: replace(r, preamble="text"), "not a Preamble"),
        (lambda r: replace(r, messages=r.messages[:2]), "parts a call from its result, at request 1"),
        (lambda r: replace(r, messages=r.messages[1:]), "current request"),
        (lambda r: replace(r, preamble=Preamble((), ())), "system prompt"),
    ],
)
def test_a_users_step_is_checked(smol, step, problem):
    with pytest.raises(UserError, match=problem):
        cells(
            smol, session(user("Go."), call("read", "ok")), steps={"Mine": step}, fixed={"user_steps": "Mine"}
        )


@pytest.mark.parametrize("path", EVERY_TEMPLATE, ids=template_id)
def test_prompts_joined_from_blocks_equal_whole_renderings(smol, path):
    renderer = renderer_for(smol, path)
    requests = built(renderer, shipped("add-feature"), used_results="note", tool_loading="phase").requests
    # Unchecked, so that falling back to full renderings cannot hide a wrong shortcut.
    for request in requests[14:]:
        joined = renderer.prompt(request.preamble, request.messages)
        whole = renderer._in_full(request.preamble, request.messages)
        assert (joined.texts, joined.user_starts) == (whole.texts, whole.user_starts)
        assert len(joined.tokens) == joined.tokens.shared_with(whole.tokens) == len(whole.tokens)
    assert path or renderer._joined


@pytest.mark.parametrize("path", EVERY_TEMPLATE, ids=template_id)
def test_blocks_join_to_the_whole_rendering_of_any_history(smol, path):
    template = choose_template(smol, path).template
    blocks = Blocks(template)

    @settings(max_examples=25)
    @given(conversations())
    def check(messages):
        if texts := blocks.texts(PREAMBLE, tuple(messages)):
            assert "".join(texts) == template.render(PREAMBLE, messages)

    check()


def test_a_dry_plan_runs_no_writer(smol, monkeypatch):
    monkeypatch.delattr(writing, "fetch_weights")
    scenario = Scenario(title="t", fixed={"history": "compact", "summaries": "model"})
    plan = make_plan(scenario, [shipped("fix-bug")], smol, choose_template(smol), 2048, (), {}, dry_run=True)
    assert plan.cells[0].row.compactions > 0


def test_a_window_for_the_listed_sessions_goes_with_them(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text('Sessions-Window = "3k"')
    windows = [read_scenario(path, *given).window for given in [(), (None, True), (8192,), (8192, True)]]
    assert windows == [3072, None, 8192, 8192]
