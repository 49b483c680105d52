"""Runs on both real engines."""

import json
import os
import signal

import pytest

from harness.engines.budget import Budget
from harness.engines.worker import EngineStopped
from harness.errors import UserError
from harness.experiment import derived, exact, headroom, steady
from harness.experiment.host import Host
from tests import tiny_models
from tests.conftest import SMOL
from tests.experiment.test_tokens import STATES
from tests.runs import info, rows, run

PARTS = ("weights", "kv", "state", "retained", "scratch")
TOKEN_FIELDS = ("condition", "request", "kind", "prompt_tokens", "shared_tokens", "reused_tokens")


@pytest.fixture(autouse=True)
def calm(monkeypatch):
    """Tiny models time too unevenly to judge the machine, or a profile, by."""
    monkeypatch.setattr(steady, "_MAX_REDOS", 0)
    monkeypatch.setattr(derived, "TOLERANCE", 1000)


def token_facts(folder):
    return sorted(json.dumps([row[name] for name in TOKEN_FIELDS]) for row in rows(folder))


@pytest.mark.parametrize("engine", tiny_models.ENGINES)
@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_every_cache_state_is_measured_and_derived_with_the_same_reuse(tmp_path, tiny_name, kind, engine):
    # Starting a process is the slow part, and does not depend on the architecture.
    states = [state for state in STATES if kind == "dense" or state != "restart"]
    keys = {"max_requests": 4, "window": 2048, "prefill_step_tokens": 256, "budget_bytes": 2**31}
    replayed = run(tmp_path / "exact", tiny_name(kind, engine), {"cache": states}, exact=True, **keys)
    profiled = run(tmp_path / "derived", tiny_name(kind, engine), {"cache": states}, **keys)
    assert token_facts(replayed) == token_facts(profiled)
    for folder, source in ((replayed, "measured"), (profiled, "derived")):
        assert len(rows(folder)) == 4 * len(states)
        for row in rows(folder):
            assert (row["outcome"], row["timing"], row["memory"]) == ("ok", source, source)
            assert row["prefill_seconds"] > 0 and row["decode_seconds"] > 0
            assert row["peak_bytes"] == sum(row[f"{part}_bytes"] for part in PARTS) >= row["needed_bytes"]
            assert row["headroom_bytes"] == 2**31 - row["peak_bytes"]
            loads = {"restart": [2], "model_switch": [2], "disk": [0, 2]}.get(row["condition"]["cache"], [])
            assert (row["load_seconds"] is not None) == (row["request"] in loads)
    checks = rows(profiled, "checks")
    assert {bool(check["reused_tokens"]) for check in checks} == {True, False}
    assert all(check["measured_seconds"] > 0 and check["derived_seconds"] > 0 for check in checks)
    assert all(check["measured_decode_seconds"] > 0 < check["derived_decode_seconds"] for check in checks)
    assert {check["round"] for check in checks} <= {0, 1, 2}


@pytest.mark.parametrize("engine", tiny_models.ENGINES)
@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_a_cache_that_cannot_rewind_reuses_less_than_is_shared(tmp_path, tiny_name, kind, engine):
    keys = {"cache": "config_edit", "cache_policy": "single", "max_requests": 2, "window": 2048}
    edited = rows(run(tmp_path, tiny_name(kind, engine), exact=True, prefill_step_tokens=128, **keys))[1]
    assert edited["shared_tokens"] > 100
    assert edited["reused_tokens"] == (edited["shared_tokens"] if kind == "dense" else 0)


def test_both_engines_replay_a_real_model_with_the_same_prompts(tmp_path):
    pytest.importorskip("llama_cpp")
    pytest.importorskip("mlx_lm")
    talk = [("user", "Name a colour."), ("assistant", "Red."), ("user", "Another."), ("assistant", "Blue.")]
    (tmp_path / "talk.json").write_text(json.dumps([{"role": role, "content": text} for role, text in talk]))
    counts = []
    for quant in ("Q4_0", "float32"):
        found = rows(run(tmp_path / quant, f"{SMOL}:{quant}", sessions=[tmp_path / "talk.json"], window=512))
        assert [row["timing"] for row in found] == ["measured"] * 2 and found[1]["reused_tokens"] > 0
        counts.append([row["prompt_tokens"] for row in found])
    assert counts[0] == counts[1]


def test_repeats_and_engine_settings_each_get_rows(tmp_path, tiny_name):
    vary = {"kv_bits": [16, 8], "prefill_step_tokens": [512, 64]}
    folder = run(tmp_path, tiny_name("dense", "llama"), vary, exact=True, repeats=2, max_requests=2)
    assert sorted(row["repeat"] for row in rows(folder)) == [0] * 8 + [1] * 8
    assert rows(folder, kv_bits=8)[0]["kv_bytes"] < rows(folder, kv_bits=16)[0]["kv_bytes"]
    small, large = (rows(folder, kv_bits=16, prefill_step_tokens=n)[0]["scratch_bytes"] for n in (64, 512))
    assert small < large


def test_a_profile_that_stays_wrong_gives_way_to_measuring(tmp_path, tiny_name, monkeypatch):
    monkeypatch.setattr(derived, "TOLERANCE", 0.05)
    monkeypatch.setattr(derived.Profile, "seconds", lambda *_: 1000.0)
    folder = run(tmp_path, tiny_name("dense", "llama"), {"cache": ["cold", "warm"]}, window=4096)
    (profile,) = json.loads((folder / "profile.json").read_text()).values()
    assert len(profile["readings"]) == 3
    assert {row["timing"] for row in rows(folder)} == {"measured"} and len(rows(folder)) == 32


def test_exact_replaces_derived_rows_and_they_do_not_come_back(tmp_path, tiny_name):
    arguments = (tmp_path, tiny_name("dense", "llama"), {"cache": ["cold", "warm"]})
    assert {row["timing"] for row in rows(run(*arguments))} == {"derived"}
    measured = rows(run(*arguments, exact=True))
    assert {row["timing"] for row in measured} == {"measured"} and len(measured) == 32
    assert rows(run(*arguments)) == measured


def test_a_cell_predicted_over_budget_is_skipped_and_the_run_goes_on(tmp_path, tiny_name):
    vary = {"prefill_step_tokens": [8192, 64]}
    folder = run(tmp_path, tiny_name("dense", "llama"), vary, budget_bytes=100 * 2**20, max_requests=2)
    large, small = rows(folder, "cells")
    assert large["outcome"] == "over_budget" and "100.0 MiB" in large["reason"]
    assert small["outcome"] == "ok"
    assert [row["outcome"] for row in rows(folder)] == ["ok", "ok"]


def test_a_worker_that_dies_is_an_outcome_and_is_tried_again_later(tmp_path, tiny_name, monkeypatch):
    token_seconds, calls = Host.token_seconds, []

    def die_once(host, tokens):
        calls.append(tokens)
        if len(calls) == 2:
            os.kill(host.worker.pid, signal.SIGABRT)
        return token_seconds(host, tokens)

    monkeypatch.setattr(Host, "token_seconds", die_once)
    arguments = (tmp_path, tiny_name("dense", "llama"), {"cache": ["fresh", "warm"]}, True)
    folder = run(*arguments, max_requests=3)
    outcomes = sorted([row["outcome"] for row in rows(folder, cache=cache)] for cache in ("fresh", "warm"))
    assert outcomes == [["ok", "crashed", "not_reached"], ["ok"] * 3]
    assert [row["outcome"] for row in rows(run(*arguments, max_requests=3))] == ["ok"] * 6


@pytest.mark.parametrize(("change", "said"), [({"repeats": 2}, "scenario"), ({"kind": "hybrid"}, "models")])
def test_a_changed_run_never_mixes_into_an_old_one(tmp_path, tiny_name, change, said):
    folder = run(tmp_path, tiny_name("dense", "llama"), max_requests=1)
    before = (rows(folder), info(folder))
    with pytest.raises(UserError, match=said):
        run(tmp_path, tiny_name(change.pop("kind", "dense"), "llama"), max_requests=1, **change)
    assert (rows(folder), info(folder)) == before


def test_a_cell_runs_out_of_memory_only_once_and_no_derived_row_hides_it(tmp_path, tiny_name, monkeypatch):
    arguments, attempts = (tmp_path, tiny_name("dense", "llama"), {"cache": ["cold"]}), []

    def too_large(step, host):
        attempts.append(step.request)
        raise EngineStopped("out_of_memory", "The worker was stopped.")

    monkeypatch.setattr(exact, "replay", too_large)
    failed = rows(run(*arguments, exact=True))
    assert attempts == sorted(attempts, reverse=True) and len(attempts) < len(failed)
    assert {row["outcome"] for row in failed} == {"out_of_memory", "not_reached"}
    folder = run(*arguments)
    assert rows(folder) == failed
    assert "The worker was stopped. The run goes on." in info(folder)["warnings"]


def test_a_budget_above_the_machines_does_not_lift_the_guard(tmp_path, tiny_name, monkeypatch):
    monkeypatch.setattr(headroom, "memory_budget", lambda _: Budget(2**20, "available memory"))
    folder = run(tmp_path, tiny_name("dense", "llama"), budget_bytes=2**40, max_requests=1)
    assert [cell["outcome"] for cell in rows(folder, "cells")] == ["over_budget"]


def test_finished_cells_stay_when_less_memory_is_available_later(tmp_path, tiny_name, monkeypatch):
    before = rows(run(tmp_path, tiny_name("dense", "llama"), max_requests=2))
    monkeypatch.setattr(headroom, "memory_budget", lambda _: Budget(2**20, "available memory"))
    folder = run(tmp_path, tiny_name("dense", "llama"), max_requests=2)
    assert rows(folder) == before and rows(folder, "cells")[0]["outcome"] == "ok"
