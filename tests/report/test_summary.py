import json

import pytest

from tests.report.reading import prose, table, timed
from tests.report.runs import write_run, write_sweep
from tests.results.synthetic import cell, check, choice, request

WARM, COLD = {"cache": "warm"}, {"cache": "cold"}


def test_prefill_is_the_sum_of_each_requests_median(tmp_path):
    seconds = {0: [1.0, 9.0, 2.0], 1: [30.0, 4.0, 3.0]}
    rows = [timed(value, request=n, repeat=r) for n in seconds for r, value in enumerate(seconds[n])]
    columns = table(write_run(tmp_path, rows), "Prefill")
    assert (columns["prefill"], columns["first wait"], columns["worst wait"]) == (
        ["6.00 s"],
        ["2.00 s"],
        ["4.00 s"],
    )
    assert columns["share of compute"] == ["75%"]
    # The repeats total 31, 13 and 5: (4.303 * 13.317 / sqrt(3) + 16.33 - 6) / 6.
    assert columns["95% interval"] == ["±724%"]
    assert "(measured, 3 repeats)" in prose(tmp_path)


def test_a_repeat_cut_short_does_not_widen_the_interval(tmp_path):
    rows = [timed(1.0, request=n, repeat=r) for r, n in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]]
    assert table(write_run(tmp_path, rows), "Prefill")["95% interval"] == ["±0.0%"]


def test_a_summary_and_a_load_are_charged_to_the_wait_of_their_turn(tmp_path):
    rows = [
        timed(1.0, condition=WARM),
        timed(2.0, condition=WARM, request=1, kind="summary", decode_seconds=4.0),
        timed(1.0, condition=WARM, request=1),
        timed(1.0, condition=COLD, load_seconds=8.0, load_page_cached=True),
        timed(3.0, condition=COLD, request=1),
    ]
    columns = table(write_run(tmp_path, rows, [WARM, COLD]), "Prefill")
    assert columns["prefill"] == ["4.00 s", "4.00 s"]
    assert columns["worst wait"] == ["7.00 s", "9.00 s"]
    assert (columns["load"], columns["ratio with load"]) == (["-", "8.00 s"], ["1.00x", "3.00x"])
    assert "Every load found its file already in the page cache" in prose(tmp_path)


def test_ratios_use_only_the_turns_that_both_completed(tmp_path):
    rows = [
        timed(1.0, condition=WARM),
        timed(50.0, condition=WARM, request=1),
        timed(3.0, condition=COLD),
        request(condition=COLD, request=1, outcome="overflow"),
        timed(70.0, condition=COLD, request=2),
    ]
    columns = table(write_run(tmp_path, rows, [WARM, COLD], {"s": 3}), "Prefill")
    assert columns["ratio to baseline"] == ["1.00x", "3.00x"]
    assert (columns["turns done"], columns["turns in common"]) == (["2", "2"], ["2", "1"])
    gaps = {"cache": ["warm", "cold"], "overflow": ["-", "1"], "missing": ["1", "-"]}
    assert table(tmp_path, "Requests that failed") == gaps


def test_a_turn_is_not_done_without_its_summary_or_itself(tmp_path):
    rows = [
        timed(1.0),
        request(request=1, kind="summary", outcome="out_of_memory"),
        timed(5.0, request=1),
        timed(7.0, request=2, kind="summary"),
    ]
    columns = table(write_run(tmp_path, rows, turns={"s": 3}), "Prefill")
    assert (columns["turns done"], columns["prefill"]) == (["1"], ["1.00 s"])


def test_no_other_cell_stands_in_for_a_failed_baseline(tmp_path):
    rows = [cell(condition=WARM, outcome="over_budget", reason="It needs 9 GiB."), timed(1.0, condition=COLD)]
    columns = table(write_run(tmp_path, rows, [WARM, COLD], {"s": 1}), "Prefill")
    assert columns["prefill"] == ["-", "1.00 s"]
    assert "ratio to baseline" not in columns
    assert "cache = warm, in s: skipped, since it is predicted over the memory budget: It needs" in prose(
        tmp_path
    )
    assert "missing" not in prose(tmp_path)


def test_shared_is_shown_only_where_it_differs_from_reused(tmp_path):
    same = table(write_run(tmp_path / "a", [timed(1.0, shared_tokens=999, reused_tokens=999)]), "Prefill")
    less = table(write_run(tmp_path / "b", [timed(1.0, shared_tokens=900, reused_tokens=500)]), "Prefill")
    assert (same["reused"], "shared" in same) == ([">99%"], False)
    assert (less["reused"], less["shared"]) == (["50%"], ["90%"])


def test_token_counts_alone_show_no_time_and_no_memory(tmp_path):
    rows = [request(condition=WARM, reused_tokens=750), request(condition=COLD, reused_tokens=0)]
    assert table(write_run(tmp_path, rows, [WARM, COLD]), "Prefill") == {
        "cache": ["warm", "cold"],
        "tokens prefilled": ["250", "1,000"],
        "ratio to baseline": ["1.00x", "4.00x"],
        "reused": ["75%", "0%"],
    }
    assert "Memory" not in prose(tmp_path)


def test_derived_times_are_marked_and_their_error_given(tmp_path):
    rows = [timed(1.0, condition=WARM), timed(1.0, condition=COLD, timing="derived")]
    write_run(tmp_path / "a", rows, [WARM, COLD])
    assert table(tmp_path / "a", "Prefill")["source"] == ["measured", "derived"]
    assert "have not been checked" in prose(tmp_path / "a")
    pairs = [(1.0, 1.1), (2.0, 1.96), (7.0, 6.65)]
    rows += [check(request=n, measured_seconds=m, derived_seconds=d) for n, (m, d) in enumerate(pairs)]
    text = prose(write_run(tmp_path / "b", rows, [WARM, COLD], model={"noise": 0.04}))
    assert "3 requests really replayed: median error 5.0%, worst 10.0%, error of the total -2.9%" in text
    assert "repeat noise: 4.0%" in text


def test_memory_is_the_worst_case_and_requests_left_are_at_the_end(tmp_path):
    def held(gib, **fields):
        return timed(
            1.0, memory="derived", peak_bytes=gib * 2**30, headroom_bytes=(4 - gib) * 2**30, **fields
        )

    rows = [
        held(3, requests_left=1),
        held(2, request=1, requests_left=9),
        held(1, session="t", requests_left=12),
    ]
    expected = {"peak": ["3.00 GiB"], "least headroom": ["1.00 GiB"], "requests left": ["9"]}
    assert table(write_run(tmp_path, rows), "Memory (derived)") == expected


def test_the_reserve_is_summed_over_sessions_and_shown_once_for_all_caches(tmp_path):
    sizes = {"reserve_tokens": 1024, "compactions": 2, "replies_over_reserve": 1, "replies_not_fitting": 0}
    rows = [
        cell(session=session, condition=condition, usable_tokens=usable, **sizes)
        for session, usable in [("s", 5000), ("t", 4000)]
        for condition in (WARM, COLD)
    ]
    assert table(write_run(tmp_path, rows, [WARM, COLD], {"s": 1, "t": 1}), "The reserve") == {
        "reserve": ["1,024"],
        "usable window": ["4,000"],
        "compactions": ["4"],
        "replies over the reserve": ["2"],
        "replies that would not fit": ["0"],
    }


def test_twins_and_unscored_outcomes_are_kept_apart_from_misses(tmp_path):
    outcomes = ["exact"] * 5 + ["twin"] * 3 + ["wrong_tool"] * 2 + ["overflow", "from_a_later_release"]
    rows = [choice(decision=f"s#{n}", outcome=outcome) for n, outcome in enumerate(outcomes)]
    assert table(write_run(tmp_path, rows), "Tool choice, free generation: agreement") == {
        "prompt tokens": ["1,000"],
        "n": ["10"],
        "right": ["80%"],
        "exact": ["5"],
        "twin": ["3"],
        "wrong_tool": ["2"],
        "unscored: from_a_later_release": ["1"],
        "unscored: overflow": ["1"],
    }
    assert "is not correctness" in prose(tmp_path)


def test_choices_follow_the_plan_and_say_when_decisions_differ(tmp_path):
    plan = [{"tool_count": 12} | WARM, {"tool_count": 4} | WARM]
    rows = [choice(condition={"tool_count": 4}), choice(condition={"tool_count": 12}, decision="s#1")]
    rows.append(choice(condition={"tool_count": 12}, decision="s#2"))
    assert table(write_run(tmp_path, rows, plan), "Tool choice")["tool_count"] == ["12", "4"]
    assert "scored on other decisions" in prose(tmp_path)


def test_a_fault_is_named_once_by_the_axis_that_causes_it(tmp_path):
    write_sweep(tmp_path, {"preamble_tokens": [1500, 800], "cache": ["warm", "cold"]}, timing=None)
    assert prose(tmp_path).count("could not be built") == 1
    assert "preamble_tokens = 800, in every session: could not be built: The tools alone" in prose(tmp_path)


def test_max_requests_is_not_counted_as_missing(tmp_path):
    write_run(tmp_path, [timed(1.0)], turns={"s": 30}, scenario={"measure": ["cost"], "max_requests": 1})
    assert "whole replay of 1 turn " in prose(tmp_path)
    assert "missing" not in prose(tmp_path)


@pytest.mark.parametrize(
    "info", [{}, {"models": [{"name": "m"}], "sessions": [{"name": "s", "requests": 2}]}]
)
def test_a_run_killed_before_its_first_row_says_it_is_unfinished(tmp_path, info):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 1, "status": "running"} | info))
    assert "Unfinished run" in prose(tmp_path)
