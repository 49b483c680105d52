import random

import pytest

from harness.report import write_report
from harness.report.document import Folded, Table
from harness.sessions.tasks import TASKS_NAME
from tests.report.reading import prose, summary, table, timed
from tests.report.runs import write_run
from tests.results.synthetic import cell, choice, recall, request

BASE, NEW = {"variant": "recorded"}, {"variant": "new"}
TITLE = "What each technique"


def turns(condition, seconds, prompt_tokens=1000, reused_tokens=0, **fields):
    """None in `seconds` leaves a request out."""
    tokens = {"prompt_tokens": prompt_tokens, "reused_tokens": reused_tokens}
    return [
        timed(value, condition=condition, request=n, **tokens, **fields)
        for n, value in enumerate(seconds)
        if value is not None
    ]


def compared(path, rows, **info):
    return {
        name: column[-1] for name, column in table(write_run(path, rows, [BASE, NEW], **info), TITLE).items()
    }


def write_variants(path, count):
    """With an upper bound, a variant that cannot be built, overflows and unanswered questions."""
    conditions, draw, rows = (
        [BASE, *({"variant": f"technique-{n}"} for n in range(count))],
        random.Random(0),
        [],
    )
    for number, condition in enumerate(conditions):
        size, time = (draw.uniform(0.4, 1), draw.uniform(0.5, 2.5)) if number else (1, 1)
        for session in "abcd":
            place = {"condition": condition, "session": session}
            if number == 3:
                rows.append(cell(**place, outcome="cannot_build", reason="it has no such tool"))
                continue
            seconds = [time * draw.uniform(0.8, 1.2) for _ in range(6)]
            tokens = round(1000 * size * draw.uniform(0.9, 1.1))
            rows += turns(condition, seconds, tokens, 0 if time > 1 else tokens * 4 // 5, session=session)
            rows += [cell(**place, upper_bound=number == 2), request(**place, request=6, outcome="overflow")]
            for n in range(6 * (number != 5)):
                rows.append(
                    recall(**place, probe=str(n), outcome="recalled" if draw.random() < size else "invented")
                )
                outcome = "exact" if draw.random() < size else "no_call"
                rows.append(choice(**place, decision=f"{session}#{n}", outcome=outcome, expected=[str(n)]))
    return write_run(path, rows, conditions, dict.fromkeys("abcd", 7))


def test_saving_tokens_at_a_cost_in_time_is_said_with_the_hit_rate_that_would_pay(tmp_path):
    rows = turns(BASE, [1.0, 1.0], 1000, 800) + turns(NEW, [2.0, 1.0], 600, 200)
    found = compared(tmp_path, rows)
    assert (found["mean prompt saved"], found["prefill"], found["prefill change"]) == (
        "40%",
        "3.00 s",
        "+50%",
    )
    text = prose(tmp_path)
    assert "new saves tokens but costs time: prompts are 40% shorter, for 50% more prefill time." in text
    assert "It never breaks even in these sessions." in text
    # Caches kept two times in three: both prefill 467 tokens, and the baseline reuses 53% of its 1,000.
    assert "cache hit rate were below 53%; here that is 80%." in text
    assert "(times measured)" in text and "One session gives no interval" in text


def test_it_breaks_even_where_it_stays_ahead(tmp_path):
    rows = []
    for session, seconds in {
        "s": [1.0, 4.0, 1.0, 0.5],
        "t": [3.0, 1.0, 1.0, 1.0],
        "u": [2, 2, 2, 2.5],
    }.items():
        rows += turns(BASE, [2.0] * 4, session=session) + turns(NEW, seconds, 500, session=session)
    assert compared(tmp_path, rows)["even from request"] == "1-2 (2/3)"
    assert "breaks even from request 1 to 2 in 2 sessions, and never in 1." in prose(tmp_path)


@pytest.mark.parametrize(
    ("seconds", "column"),
    [
        ((117.1, 138.0), ["117.1 s", "138.0 s"]),
        ((0.045, 2.0), ["0.045 s", "2.00 s"]),
        ((150.0, 9000.0), ["2.5 min", "150.0 min"]),
        ((0.1, 0.2), ["100 ms", "200 ms"]),
    ],
)
def test_a_column_of_times_has_one_unit(tmp_path, seconds, column):
    write_run(tmp_path, turns(BASE, seconds[:1]) + turns(NEW, seconds[1:]), [BASE, NEW])
    assert table(tmp_path, TITLE)["prefill"] == column


def test_summaries_their_decoding_and_embeddings_are_charged_but_not_loads(tmp_path):
    rows = turns(BASE, [1.0, 1.0], load_seconds=9.0) + turns(NEW, [1.0, 1.0], 500)
    rows.append(timed(2.0, condition=NEW, request=1, kind="summary", decode_seconds=3.0, prompt_tokens=4000))
    rows.append(cell(condition=NEW, embedding_seconds=1.0, embedding_bytes=2**27))
    found = compared(tmp_path, rows)
    assert "prefill" not in found and "Upkeep is generating summaries" in prose(tmp_path)
    assert (found["peak prompt saved"], found["prefill and upkeep"], found["prefill and upkeep change"]) == (
        "50%",
        "8.00 s",
        "+300%",
    )
    assert "no cache hit rate would make it pay" in prose(tmp_path)
    assert "1.00 s on embeddings, counted as upkeep, and needs 128.0 MiB" in prose(tmp_path)


@pytest.mark.parametrize(("dropped", "change"), [(1, "-80%"), (0, "0%")])
def test_a_needless_request_is_free_and_a_missing_one_is_not_compared(tmp_path, dropped, change):
    rows = turns(BASE, [1.0, 8.0, 1.0]) + turns(NEW, [1.0, None, 1.0])
    rows += [cell(condition=BASE), cell(condition=NEW, requests_dropped=dropped)]
    assert compared(tmp_path, rows, turns={"s": 3})["prefill change"] == change
    assert ("missing" in prose(tmp_path)) == (not dropped)


def test_a_baseline_that_overflows_is_said_and_those_requests_are_not_compared(tmp_path):
    rows = turns(BASE, [2.0]) + turns(NEW, [1.0, 50.0])
    rows.append(request(condition=BASE, request=1, outcome="overflow", prompt_tokens=10_000))
    found = compared(tmp_path, rows)
    assert (found["prefill change"], found["peak prompt saved"]) == ("-50%", "90%")
    assert "recorded is a baseline and overflows the window on 1 of 2 requests" in prose(tmp_path)
    assert "new fits 1 of the 1 request that overflow without it" in prose(tmp_path)


def test_intervals_are_over_sessions_and_ignore_their_sizes(tmp_path):
    def saved(folder, sizes):
        rows = []
        for session, (before, after) in zip("abc", sizes, strict=True):
            rows += turns(BASE, [1.0] * 9, before, session=session) + turns(
                NEW, [1.0] * 9, after, session=session
            )
        return compared(tmp_path / folder, rows)["mean prompt saved"]

    assert saved("a", [(100, 50), (1000, 500), (8000, 4000)]) == "50% ±0"
    # 4.303 * 10 / sqrt(3)
    assert saved("b", [(1000, 400), (1000, 500), (1000, 600)]) == "50% ±25"


def test_token_counts_stand_in_for_seconds(tmp_path):
    rows = [
        request(condition=BASE, reused_tokens=900),
        request(condition=NEW, prompt_tokens=300, reused_tokens=0),
    ]
    found = compared(tmp_path, rows)
    assert (found["prefill"], found["prefill change"]) == ("300", "+200%")
    assert "200% more tokens to prefill" in prose(tmp_path) and "nothing was timed" in prose(tmp_path)


def test_each_setting_has_its_own_baseline_and_shares_the_answers(tmp_path):
    plan = [{"history": h, "cache": c} for h in ("recorded", "fifo") for c in ("warm", "cold")]
    rows = [
        row
        for each, seconds in zip(plan, [1.0, 8.0, 2.0, 4.0], strict=True)
        for row in turns(each, [seconds])
    ]
    rows += [
        recall(condition={"history": "recorded"}),
        recall(condition={"history": "fifo"}, outcome="invented"),
    ]
    found = table(write_run(tmp_path, rows, plan), TITLE)
    assert found["cache"] == ["warm", "warm", "cold", "cold"]
    assert found["prefill change"] == ["-", "+100%", "-", "-50%"]
    assert found["recall"] == ["100%", "-100"] * 2


def test_recall_is_paired_over_the_questions_that_both_answered(tmp_path):
    outcomes = {
        "recorded": ["recalled", "recalled", "overflow"],
        "new": ["recalled", "invented", "no_answer"],
    }
    rows = [
        recall(condition={"variant": name}, probe=str(n), outcome=outcome, in_prompt=outcome == "recalled")
        for name in outcomes
        for n, outcome in enumerate(outcomes[name])
    ]
    found = compared(tmp_path, rows)
    assert (found["recall"], found["facts in prompt"], found["invented"]) == ("-50", "1/3", "1")
    assert "Nothing was replayed" in prose(tmp_path) and "together: 1 overflow" in prose(tmp_path)


@pytest.mark.parametrize(
    ("axis", "is_technique"),
    [
        ("tool_loading", True),
        ("read_lines", True),
        ("user_steps", True),
        ("cache", False),
        ("kv_bits", False),
    ],
)
def test_only_a_technique_brings_the_savings_table(tmp_path, axis, is_technique):
    plan = [{axis: 1}, {axis: 2}]
    write_run(tmp_path, [timed(1.0, condition=condition) for condition in plan], plan)
    assert (TITLE in prose(tmp_path)) == is_technique


def test_the_shipped_tasks_are_no_session(tmp_path):
    rows = turns(BASE, [1.0]) + turns(NEW, [1.0], 500)
    for condition in (BASE, NEW):
        rows.append(cell(condition=condition, needed_tool_absent=1, calling_requests=4))
        rows.append(cell(condition=condition, session=TASKS_NAME, needed_tool_absent=9, calling_requests=99))
        rows.append(choice(condition=condition, session=TASKS_NAME, labelled=True))
    found = compared(tmp_path, rows, turns={"s": 1})
    assert (found["needed tool absent"], found["tool accuracy"]) == ("1/4", "0")
    assert "missing" not in prose(tmp_path)


def test_the_summary_has_one_table_and_one_plot_and_the_rest_is_on_the_page(tmp_path):
    write_report([write_variants(tmp_path, 5)])
    tables = [block.title for block in summary(tmp_path) if isinstance(block, Table)]
    assert [title.split()[0] for title in tables] == ["What", "Requests"]
    assert table(tmp_path, TITLE)["bound"] == ["-", "-", "upper", "-", "-", "-"]
    assert [type(block) for block in summary(tmp_path)].count(Folded) == 1
    drawn = (tmp_path / "plots" / "model1-savings.svg").read_text()
    assert all(text in drawn for text in ("technique-1 (upper bound)", "no result", "overflow the baseline"))
    details = (tmp_path / "index.html").read_text()
    assert all(text in details for text in ("Prefill for", "Recall of planted facts", "request by request"))


@pytest.mark.parametrize(("axis", "is_technique"), [("duplicate_tools", False), ("read_lines", True)])
def test_variants_of_the_tool_list_keep_the_tool_choice_tables(tmp_path, axis, is_technique):
    scenario = {"measure": ["tool_choice"], "variants": {"new": {axis: 5}}}
    write_run(tmp_path, [choice(condition=each) for each in (BASE, NEW)], [BASE, NEW], scenario=scenario)
    assert (TITLE in prose(tmp_path), "Paired differences" in prose(tmp_path)) == (
        is_technique,
        not is_technique,
    )


def test_a_baseline_that_only_calls_tools_is_said_and_the_plot_shows_the_facts_kept(tmp_path):
    rows = [recall(condition=each, outcome="fetched_again", in_prompt=each is BASE) for each in (BASE, NEW)]
    assert "calls a tool for 100% of the questions" in " ".join(
        write_report([write_run(tmp_path, rows, [BASE, NEW])]).text.split()
    )
    drawn = (tmp_path / "plots" / "model1-savings.svg").read_text()
    assert "<!-- facts in prompt -->" in drawn or ">facts in prompt<" in drawn
