"""What planning alone tells, with `measure = ["tokens"]`."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UserError
from harness.experiment.inputs import Options, read_inputs
from harness.experiment.planner import make_plan
from harness.experiment.request_rows import CellRows
from harness.experiment.scenario import Scenario, suite_names
from harness.prompts.probing import choose_template
from harness.sessions.model import Message, Preamble, Request, Session
from harness.shipped import DATA
from harness.tools.reading import catalogue
from tests.conftest import SMOL
from tests.conversations import EVERY_TEMPLATE, conversations, session_of
from tests.runs import info, rows, run, write_scenario

MODEL = f"{SMOL}:Q4_0"
STATES = ["cold", "fresh", "warm", "restart", "model_switch", "config_edit", "timestamp", "subagent", "disk"]
axes = st.fixed_dictionaries(
    {},
    optional={
        "preamble_tokens": st.integers(1100, 1500),
        "tool_count": st.integers(2, 4),
        "duplicate_tools": st.integers(0, 2),
        "reserve_tokens": st.integers(0, 600),
        "cache": st.sampled_from(STATES),
    },
)


@settings(max_examples=100)
@given(conversations(), axes, st.sampled_from(EVERY_TEMPLATE))
def test_every_rows_prompt_tokens_equal_tokenising_the_whole_prompt(smol, messages, fixed, path):
    template = choose_template(smol, path)
    plan = make_plan(
        Scenario(title="t", fixed=fixed), [session_of(messages)], smol, template, 2000, catalogue(), {}
    )
    for step in plan.cells[0].steps:
        row = CellRows(smol, plan.cells[0]).counted(step)
        whole = template.template.render(step.prompt.preamble, step.prompt.messages)
        assert row.prompt_tokens == len(smol.tokenizer.encode(whole))
        assert row.outcome == "overflow" or row.reused_tokens <= row.shared_tokens <= row.prompt_tokens


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    vary = {"cache": STATES, "cache_policy": ["multi", "single"]}
    return run(tmp_path_factory.mktemp("states"), MODEL, vary, measure=["tokens"])


def reused(folder, cache, policy="multi"):
    return [row["reused_tokens"] for row in rows(folder, cache=cache, cache_policy=policy)]


def test_cold_fresh_and_warm(states):
    fresh = rows(states, cache="fresh", cache_policy="multi")
    assert set(reused(states, "cold")) == {0}
    assert fresh[0]["reused_tokens"] == 0
    for before, after in pairwise(fresh):
        # llama.cpp never evaluates the token that ends a reply.
        assert after["reused_tokens"] == before["prompt_tokens"] + before["reply_tokens"] - 1
    assert reused(states, "warm") == [fresh[0]["preamble_tokens"], *reused(states, "fresh")[1:]]
    assert reused(states, "disk") == reused(states, "warm")


@pytest.mark.parametrize("cache", ["restart", "model_switch"])
def test_a_reload_loses_the_cache_every_five_requests(states, cache):
    assert [turn for turn, tokens in enumerate(reused(states, cache)) if not tokens] == [0, 5, 10, 15]


def test_a_changed_preamble_is_read_again_from_the_change(states):
    preamble_tokens = rows(states, cache="fresh")[0]["preamble_tokens"]
    assert [
        n for n, tokens in enumerate(reused(states, "config_edit", "single")) if 0 < tokens < preamble_tokens
    ] == [8]
    assert all(0 < tokens < preamble_tokens for tokens in reused(states, "timestamp", "single")[1:])


def test_a_subagent_costs_only_a_cache_that_keeps_one_conversation(states):
    assert reused(states, "subagent") == reused(states, "fresh")
    assert [n for n, tokens in enumerate(reused(states, "subagent", "single")) if tokens < 10] == [
        0,
        5,
        10,
        15,
    ]


def test_nothing_unmeasured_is_reported_as_zero(states):
    for row in rows(states):
        assert {row[name] for name in ("prefill_seconds", "peak_bytes", "headroom_bytes", "timing")} == {None}
    assert info(states)["models"][0]["template"] == "builtin"


def test_reserves_are_charged_and_bad_ones_named(tmp_path):
    vary = {"reserve_tokens": [50, 1500, 3200, 3500]}
    folder = run(
        tmp_path,
        MODEL,
        vary,
        sessions=[DATA / "sessions" / "add-feature.jsonl"],
        measure=["tokens"],
        window=4096,
    )
    cells = {cell["reserve_tokens"]: cell for cell in rows(folder, "cells")}
    assert [cell["outcome"] for cell in cells.values()] == ["ok", "ok", "compaction_loop", "no_room"]
    kept_tokens = re.search(r"still take ([\d,]+) tokens, over the 896 ", cells[3200]["reason"])[1]
    assert int(kept_tokens.replace(",", "")) in {
        r["prompt_tokens"] for r in rows(folder, reserve_tokens=3200)
    }
    assert cells[1500]["usable_tokens"] == 4096 - 1500 - cells[1500]["preamble_tokens"]
    assert cells[50]["compactions"] < cells[1500]["compactions"]
    assert cells[50]["replies_over_reserve"] > cells[1500]["replies_over_reserve"] == 0
    replay = rows(folder, reserve_tokens=1500)
    summaries = [(row, after) for row, after in pairwise(replay) if row["kind"] == "summary"]
    assert len(summaries) == cells[1500]["compactions"] > 0
    for summary, after in summaries:
        assert summary["reused_tokens"] < 10 and after["reused_tokens"] < after["preamble_tokens"] + 30
    assert not rows(folder, reserve_tokens=3500)


def test_a_prompt_beyond_the_window_is_an_overflow(tmp_path):
    found = rows(run(tmp_path, MODEL, measure=["tokens"], window=1500))
    assert {row["outcome"] for row in found} == {"ok", "overflow"}
    assert all((row["outcome"] == "overflow") == (row["prompt_tokens"] >= 1500) for row in found)


def test_a_window_beyond_the_models_is_refused_only_for_weights(tmp_path):
    assert "beyond" in info(run(tmp_path / "a", MODEL, measure=["tokens"], window="128k"))["warnings"][0]
    with pytest.raises(UserError, match="beyond the 8,192"):
        run(tmp_path / "b", MODEL, window="128k")


def test_an_inferred_preamble_is_marked_on_every_row(tmp_path, samples):
    folder = run(tmp_path, MODEL, sessions=[samples / "pi" / "v3-image.jsonl"], measure=["tokens"])
    marked = [*rows(folder), *rows(folder, "cells"), *info(folder)["sessions"]]
    assert {row["preamble_inferred"] for row in marked} == {True}


# One needs a server, and the other the user's own tools. Each has its own test.
@pytest.mark.parametrize("suite", sorted(set(suite_names()) - {"cache-doctor", "own-twins"}))
def test_every_suite_has_a_baseline_that_runs(suite):
    plan = read_inputs(suite, Options(models=[MODEL]), print).plans[0]
    assert plan.cells[0].row.outcome == "ok"
    assert all(step.script for step in plan.cells[0].steps)
    assert sum(bool(cell.steps) for cell in plan.cells) > 2


def test_the_catalogue_never_passes_for_the_users_own_wording(smol):
    own = replace(catalogue()[0], description="Mine.")
    asked = (Message("user", "Go."),)
    session = Session("s", (Request(Preamble((), (own,)), asked, None, asked),))
    scenario = Scenario(title="t", fixed={"tool_descriptions": "file"})
    without, given = (
        make_plan(scenario, [session], smol, choose_template(smol), 2000, pool, {}).cells[0].row
        for pool in (catalogue(), catalogue()[:1])
    )
    assert (without.outcome, given.outcome) == ("cannot_build", "ok") and "--tools" in without.reason


def test_cache_states_replays_a_users_own_preamble(samples):
    options = Options(models=[MODEL], sessions=[samples / "paired" / "pi-compacted" / "session.jsonl"])
    cells = read_inputs("cache-states", options, print).plans[0].cells
    assert all(cell.steps and cell.row.preamble_tokens > 3700 for cell in cells)


def test_replies_without_reasoning_stay_cached_under_a_thinking_template(tmp_path, samples):
    options = Options(chat_template=samples / "templates" / "Qwen3.6.jinja")
    (plan,) = read_inputs(write_scenario(tmp_path, MODEL, measure=["tokens"]), options, print).plans
    first, second = plan.cells[0].steps[:2]
    assert plan.template.variables == {"enable_thinking": False}
    assert second.prompt.text.startswith(first.prompt.text + plan.model.tokenizer.decode(first.reply.ids()))


def test_only_the_active_branch_is_replayed(tmp_path, samples):
    folder = run(tmp_path, MODEL, sessions=[samples / "pi" / "v3-branched.jsonl"], measure=["tokens"])
    assert {row["session"] for row in rows(folder)} == {"v3-branched"}


def test_a_session_beside_its_log_is_replayed_once(tmp_path, samples):
    scenario = write_scenario(
        tmp_path, MODEL, None, [samples / "paired" / "pi-compacted"], measure=["tokens"]
    )
    warnings = []
    inputs = read_inputs(scenario, Options(), warnings.append)
    assert [len(session.requests) for session in inputs.sessions] == [15]
    assert "Left out 1 session(s) that tell the same conversation as another." in warnings
