"""Synthetic runs whose right answers are known."""

import json
import random
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UserError
from harness.report import MAX_MODELS, read_models, write_report
from harness.report.comparison import compare
from harness.report.comparison.display import comparison_blocks
from harness.report.document import to_text
from harness.results.intervals import covering_estimate
from tests.report.runs import MACHINE, write_run
from tests.results.synthetic import cell, check, choice, request

FRESH, COLD = {"cache": "fresh"}, {"cache": "cold"}
GIB = 2**30


def timed_rows(name, scale=1.0, peak_gib=1, jitter=(0.99, 1, 1.01), turns=4, timing="measured"):
    """Turn 0 takes 4 s. Later ones take 1 s warm and 5 s cold. Every reply takes 2 s."""
    return [
        request(
            model=name,
            condition=condition,
            request=turn,
            repeat=repeat,
            reused_tokens=900 * (turn > 0 and condition is FRESH),
            prefill_seconds=(4 if turn == 0 else 1 if condition is FRESH else 5) * scale * factor,
            decode_seconds=2 * scale * factor,
            timing=timing,
            memory=timing,
            peak_bytes=int(peak_gib * GIB),
            headroom_bytes=int((16 - peak_gib) * GIB),
        )
        for condition in (FRESH, COLD)
        for turn in range(turns)
        for repeat, factor in enumerate(jitter)
    ]


def scored_rows(name, right, count=100):
    return [
        choice(
            model=name,
            decision=f"task#{n}",
            labelled=True,
            expected=[f"tool{n % 10}"],
            outcome="exact" if n < right else "wrong_tool",
        )
        for n in range(count)
    ]


def run_of(path, rows, model=None, sha="abc", **info):
    entry = {"engine": "llama", "window_tokens": 8192, "conditions": [FRESH, COLD]} | (model or {})
    names = dict.fromkeys(row.model for row in rows)
    defaults = {
        "models": [{"name": name, "sha256": name} | entry for name in names],
        "sessions": [{"name": "s", "requests": 4, "sha256": sha}],
    }
    if not any(row.FILE == "requests.jsonl" or row.FILE == "cells.jsonl" for row in rows):
        defaults["scenario"] = {"measure": ["tool_choice"]}
    return write_run(path, rows, **defaults | info)


def frame(*paths):
    return compare(read_models(paths)).frame().set_index("model")


def prose(*paths):
    comparison = compare(read_models(paths))
    return " ".join(to_text(comparison_blocks(comparison, [[]] * len(comparison.groups)), 300).split())


def test_the_figures_are_those_worked_out_by_hand(tmp_path):
    run = run_of(tmp_path, [*timed_rows("m"), *scored_rows("m", 70)], {"max_window_tokens": 4096})
    row = frame(run).loc["m"]
    assert (row.cold_seconds, row.warm_seconds, row.session_seconds) == (5, 1, 15)
    assert row.prefill_share == pytest.approx(7 / 15)
    assert (row.peak_bytes, row.headroom_bytes, row.max_window_tokens) == (GIB, 15 * GIB, 4096)
    assert (row.accuracy, row.decisions, row.turns, row.timing) == (0.7, 100, 4, "measured")
    # Three repeats 1% apart: 4.303 * 0.01 / sqrt(3).
    assert row.cold_seconds_high == pytest.approx(5 * 1.02484, abs=1e-3)
    assert row.accuracy_low < 0.7 < row.accuracy_high


def test_only_what_loses_on_every_count_is_beaten(tmp_path):
    rows = [
        *timed_rows("fast"), *scored_rows("fast", 50),
        *timed_rows("smart", 3, peak_gib=4), *scored_rows("smart", 90),
        *timed_rows("poor", 4, peak_gib=5), *scored_rows("poor", 89),
        *timed_rows("lean", 9, peak_gib=0.5), *scored_rows("lean", 40),
        *timed_rows("unscored", 20, peak_gib=9),
    ]  # fmt: skip
    run = run_of(tmp_path, rows)
    assert frame(run)["mark"].to_dict() == {
        "fast": "unbeaten",
        "smart": "unbeaten",
        "poor": "beaten",
        "lean": "unbeaten",
        "unscored": "not judged",
    }
    text = prose(run)
    assert text.startswith("★ Nothing else beats fast, smart and lean on all counts.")
    assert "session time and memory. No sure difference in tool choice." in text
    assert "poor is beaten by smart, on cold first token, warm first token," in text
    assert "unscored is not judged, for lack of tool choice." in text
    assert "Best tool choice: smart. Within noise of it: poor" in text
    assert "Best session time: fast, beyond noise." in text


def test_a_lead_within_noise_beats_nothing(tmp_path):
    noisy = {"jitter": (0.9, 1, 1.1)}
    run = run_of(tmp_path, [*timed_rows("a", **noisy), *timed_rows("b", 1.05, peak_gib=1.02, **noisy)])
    assert set(frame(run)["mark"]) == {"unbeaten"}
    assert "Best session time: a. Within noise of it: b." in prose(run)


def test_a_slower_model_that_may_be_more_accurate_is_not_beaten(tmp_path):
    rows = [*timed_rows("a"), *scored_rows("a", 50), *timed_rows("b", 2), *scored_rows("b", 51)]
    assert set(frame(run_of(tmp_path, rows))["mark"]) == {"unbeaten"}


def test_one_repeat_leaves_times_untested(tmp_path):
    run = run_of(tmp_path, [*timed_rows("a", jitter=[1]), *timed_rows("b", 2, jitter=[1])])
    assert frame(run)["session_seconds_low"].isna().all()
    assert set(frame(run)["mark"]) == {"unbeaten"}
    assert "Its lead over b is untested: set repeats = 3" in prose(run)


def test_a_derived_time_has_the_error_of_its_own_kind_of_check(tmp_path):
    checks = [
        check(
            model="m",
            round=number,
            reused_tokens=reused,
            derived_seconds=1.0,
            measured_seconds=1.2 if reused else 1.0,
            derived_decode_seconds=1.0,
            measured_decode_seconds=1.1,
        )
        for number in range(3)
        for reused in (0, 900)
    ]
    checks += [replace(row, condition={"kv_bits": 4}, measured_seconds=9.0) for row in checks]
    row = frame(run_of(tmp_path, [*timed_rows("m", jitter=[1], timing="derived"), *checks])).loc["m"]
    assert (row.cold_seconds_high, row.warm_seconds_high) == pytest.approx((5, 1.2))
    assert row.session_seconds_high == pytest.approx(4 + 3 * 1.2 + 8 * 1.1)


@pytest.mark.parametrize("bias", [0, 0.1])
def test_intervals_hold_the_truth_at_least_95_times_in_100(bias):
    seeded, held = random.Random(0), 0
    for _ in range(2000):
        value = seeded.gauss(1 + bias, 0.03)
        estimate = covering_estimate(value, [seeded.gauss(1, 0.05) for _ in range(3)])
        held += abs(1 - value) <= estimate.margin * value
    assert held >= 0.95 * 2000


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"machine": MACHINE | {"chip": "Other chip"}}, "the machine: Other chip"),
        ({"machine": MACHINE | {"memory_bytes": 64 * GIB}}, "the machine"),
        ({"sha": "edited"}, "the sessions replayed: both are s (4 turns), but not the same"),
        ({"model": {"window_tokens": 4096}}, "the window: 4,096 against 8,192"),
        ({"model": {"baseline": {"kv_bits": 8}}}, "the baseline: kv_bits is 8 against unset"),
        ({"invocation": {"budget_bytes": GIB}}, "the memory budget: 1.00 GiB"),
        ({"invocation": {"files": {"tools": "abc"}}}, "a --tools file against the catalogue"),
        ({"sessions": [{"name": "copy", "requests": 4, "sha256": "abc"}]}, "the sessions replayed: copy"),
        ({"model": {"server": {"kind": "llama-server", "local": False}}}, "a server's unrecorded machine"),
    ],
)
def test_runs_put_to_different_tests_are_kept_apart_with_the_reason(tmp_path, change, reason):
    runs = run_of(tmp_path / "a", timed_rows("a")), run_of(tmp_path / "b", timed_rows("b", 3), **change)
    assert frame(*runs)[["group", "mark"]].values.tolist() == [[1, "not judged"], [2, "not judged"]]
    assert reason in prose(*runs)


def test_a_system_update_and_another_engine_version_are_still_compared(tmp_path):
    updated = MACHINE | {"os": "Newer OS", "memory_bytes": 16 * GIB - 4096}
    runs = (
        run_of(tmp_path / "a", timed_rows("m"), {"runtime": {"version": "1"}}),
        run_of(tmp_path / "b", timed_rows("m", 2), {"runtime": {"version": "2"}}, machine=updated),
    )
    assert frame(*runs)["mark"].tolist() == ["unbeaten", "beaten"]
    assert "llama's version: 1 for m (run 1); 2 for m (run 2)." in prose(*runs)


def test_the_same_weights_timed_in_one_run_and_scored_in_another_are_one_row(tmp_path):
    scored, timed = run_of(tmp_path / "a", scored_rows("m", 60)), run_of(tmp_path / "b", timed_rows("m"))
    assert frame(scored, timed)[["run", "session_seconds", "accuracy"]].values.tolist() == [[2, 15, 0.6]]
    namesake = run_of(tmp_path / "c", timed_rows("m"), {"sha256": "other weights"})
    assert len(frame(scored, namesake)) == 2
    assert frame(timed, scored, run_of(tmp_path / "d", timed_rows("m")))["accuracy"].tolist() == [0.6, 0.6]
    assert "Tool choice is from run 1." in prose(scored, timed)
    crowded = run_of(tmp_path / "e", timed_rows("m"), {"baseline": {"tool_count": 40}})
    assert frame(scored, crowded)["accuracy"].tolist() == [0.6, pd.NA]


def test_a_model_that_failed_gets_no_times_and_shortens_no_other(tmp_path):
    crashed = [*timed_rows("b", turns=2), request(model="b", condition=FRESH, request=2, outcome="crashed")]
    skipped = cell(model="c", condition=FRESH, outcome="over_budget")
    run = run_of(tmp_path, [*timed_rows("a"), *crashed, skipped])
    assert frame(run)["session_seconds"].tolist() == [15, pd.NA, pd.NA]
    assert "b: No times, since it completed 2 of the 4 turns that others did (crashed)." in prose(run)
    assert "c: No times, since its baseline completed no turn (over_budget)." in prose(run)


def test_a_turn_that_overflows_one_tokenizer_is_left_out_for_all(tmp_path):
    overflow = [request(model="b", condition=each, request=3, outcome="overflow") for each in (FRESH, COLD)]
    run = run_of(tmp_path, [*timed_rows("a"), *timed_rows("b", turns=3), *overflow])
    assert frame(run)["session_seconds"].tolist() == [12, 12]
    assert "Over 3 of 4 turns in 1 session." in prose(run)


def test_a_much_smaller_window_shortens_no_other_row(tmp_path):
    overflow = [request(model="b", condition=FRESH, request=turn, outcome="overflow") for turn in (2, 3)]
    run = run_of(tmp_path, [*timed_rows("a"), *timed_rows("b", turns=2), *overflow])
    assert frame(run)["session_seconds"].tolist() == [15, pd.NA]


def test_a_lead_that_drift_could_explain_is_noise_however_steady_the_repeats(tmp_path):
    run = run_of(tmp_path, [*timed_rows("a", jitter=(1, 1, 1)), *timed_rows("b", 1.08, jitter=(1, 1, 1))])
    assert "Best session time: a. Within noise of it: b." in prose(run)


def test_timings_taken_on_a_busy_machine_beat_nothing(tmp_path):
    warnings = ["Some timings of b were taken while the machine was busy."]
    run = run_of(
        tmp_path, [*timed_rows("a"), *timed_rows("b", 2)], warnings=warnings, scenario={"repeats": 3}
    )
    assert set(frame(run)["mark"]) == {"unbeaten"}
    assert "Its lead over b is untested." in prose(run) and "b: Some timings were taken" in prose(run)


def test_a_server_keeps_its_waits_through_a_compaction_and_is_not_tested_against_an_engine(tmp_path):
    served = [replace(row, decode_seconds=None, prefill_clock="server") for row in timed_rows("b", 3)]
    served += [replace(row, kind="summary") for row in served if row.request == 2]
    server = run_of(tmp_path / "b", served, {"server": {"kind": "llama-server", "local": True}})
    runs = run_of(tmp_path / "a", timed_rows("a")), server
    assert frame(*runs)["warm_seconds"].tolist() == [1, 4]
    assert "Best warm first token: a. Its lead over b is untested" in prose(*runs)
    assert "b: Waits leave out the decoding of summaries" in prose(*runs)


def test_a_model_that_was_scored_on_few_of_its_decisions_has_no_accuracy(tmp_path):
    few = [row if n < 10 else replace(row, outcome="overflow") for n, row in enumerate(scored_rows("b", 10))]
    run = run_of(tmp_path, [*scored_rows("a", 70), *few, *scored_rows("smaller sample", 20, 40)])
    assert frame(run)["accuracy"].tolist() == [0.7, pd.NA, 0.5]
    assert "b: No tool choice, since only 10 of its decisions were scored (overflow)." in prose(run)


def test_a_window_that_only_more_free_memory_made_larger_is_no_lead(tmp_path):
    runs = [
        run_of(
            tmp_path / name, timed_rows(name), {"budget_bytes": gib * GIB, "max_window_tokens": gib * 1024}
        )
        for name, gib in (("a", 20), ("b", 12))
    ]
    assert set(frame(*runs)["mark"]) == {"unbeaten"}
    assert "The memory budget went from 12.00 GiB to 20.00 GiB" in prose(*runs)


def test_the_baseline_and_a_compaction_loop_in_it_are_said(tmp_path):
    rows = [*timed_rows("m"), cell(condition=FRESH, outcome="compaction_loop")]
    text = prose(run_of(tmp_path, rows, {"baseline": {"reserve_tokens": 1024, "cache": "warm"}}))
    assert "Over 4 turns in 1 session, with reserve_tokens = 1,024." in text
    assert "The times include compaction firing in a loop." in text


def test_a_repeat_that_failed_is_said(tmp_path):
    failed = request(condition=FRESH, request=3, repeat=3, outcome="out_of_memory")
    assert "Left out: 1 failed request (out_of_memory)." in prose(
        run_of(tmp_path, [*timed_rows("m"), failed])
    )


def test_a_compaction_is_part_of_its_turns_wait(tmp_path):
    summary = request(
        condition=FRESH, request=2, kind="summary", prefill_seconds=2.0, decode_seconds=4.0, timing="measured"
    )
    row = frame(run_of(tmp_path, [*timed_rows("m", jitter=[1]), summary])).loc["m"]
    assert (row.warm_seconds, row.session_seconds) == (3, 21)


@pytest.mark.parametrize(("reply_tokens", "session_seconds"), [(20, pd.NA), (None, 3.0)])
def test_decoding_that_was_not_timed_is_unknown_and_no_reply_is_free(tmp_path, reply_tokens, session_seconds):
    fields = {"condition": FRESH, "prefill_seconds": 1.5, "timing": "measured", "reply_tokens": reply_tokens}
    found = frame(run_of(tmp_path, [request(request=turn, **fields) for turn in (0, 1)]))
    assert found["session_seconds"].tolist() == [session_seconds]
    assert (found["warm_seconds"].tolist(), found["cold_seconds"].tolist()) == ([1.5], [pd.NA])


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(0, 3)), min_size=2, max_size=4))
def test_marks_are_the_pareto_front_in_any_order(tmp_path_factory, points):
    rows = [
        [*timed_rows(f"m{n}", scale, peak, jitter=(1, 1)), *scored_rows(f"m{n}", 10 * level, 30)]
        for n, (scale, peak, level) in enumerate(points)
    ]
    front = {
        f"m{n}"
        for n, ours in enumerate(points)
        if not any(p != ours and p[0] <= ours[0] and p[1] <= ours[1] and p[2] >= ours[2] for p in points)
    }
    for order in (rows, rows[::-1]):
        marks = frame(run_of(tmp_path_factory.mktemp("run"), [row for each in order for row in each]))["mark"]
        assert set(marks[marks == "unbeaten"].index) == front


def test_several_runs_make_one_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [
        run_of(tmp_path / "runs" / name, [*timed_rows(name, scale), *scored_rows(name, 20 * scale)])
        for name, scale in (("a", 1), ("b", 3))
    ]
    written = write_report(runs)
    assert written.folder.parent.as_posix() == "results/local"
    assert written.text.index("No choice here is beaten") < 200
    assert "Prefill for the whole replay" not in written.text
    page = (written.folder / "index.html").read_text()
    assert page.count("Prefill for the whole replay of") == 2
    assert "preamble-bench run scenario-2.toml" in page
    assert (written.folder / "plots/comparison1-speed-accuracy.png").exists()
    assert pd.read_csv(written.folder / "comparison.csv")["session_seconds"].tolist() == [15, 45]
    assert pd.read_csv(written.folder / "choices.csv")["run"].value_counts().to_dict() == {1: 100, 2: 100}
    assert not (runs[0] / "index.html").exists()


def test_too_many_models_are_refused_at_once(tmp_path):
    info = {"format_version": 1, "models": [{"name": f"m{n}"} for n in range(MAX_MODELS + 1)]}
    (tmp_path / "run.json").write_text(json.dumps(info))
    with pytest.raises(UserError, match="the limit is 100"):
        write_report([tmp_path])
