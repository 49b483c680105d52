import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.context.cutting import cut
from harness.models.markers import size_bytes
from harness.sessions.model import Preamble
from harness.sessions.stand_in import inferred_tools
from tests.conversations import texts
from tests.steps import ISSUE, SYSTEM, built, call, results, said, session, user

LINES = "\n".join(f"line {n} of the output" for n in range(200))
RECORD = {"url": "https://example.com/1", "votes": 3, "state": "open", "title": "A bug " * 9, "locked": False}


@pytest.fixture
def last(renderer):
    return lambda *calls, **axes: results(built(renderer, session(user("Go."), *calls), **axes).requests[-1])


@given(st.lists(texts, max_size=30).map("".join), st.integers(1, 60), st.booleans())
def test_a_cut_is_within_its_limit_and_spares_what_fits(renderer, text, limit, in_bytes):
    size = size_bytes if in_bytes else renderer.text_tokens
    shorter = cut(text, limit, size, "\n[The rest is in a.py]\n", 1 / 3)
    assert size(shorter) <= limit and (shorter == text) == (size(text) <= limit)


def test_a_cap_keeps_both_ends_and_names_the_source(last, renderer):
    short, capped = last(
        call("read", "ok", path="a.py"), call("read", LINES, path="b.py"), result_cap_tokens=100
    )
    assert short == "ok" and 85 <= renderer.text_tokens(capped) <= 100
    assert capped.startswith("line 0 ") and capped.endswith("199 of the output") and "read b.py" in capped


def test_json_keeps_its_envelope_and_the_telling_fields_of_the_first_items(last):
    found = call(ISSUE, json.dumps({"total": 9, "items": [RECORD] * 9}))
    body, marker = last(found, result_fields=2, result_items=3)[0].split("\n")
    assert json.loads(body) == {"total": 9, "items": [{"state": "open", "title": RECORD["title"]}] * 3}
    assert marker == "[Left out: 6 items and 9 fields.]"
    assert json.loads(last(found, kept_fields=("Votes",))[0].split("\n")[0])["items"] == [{"votes": 3}] * 9


def test_a_json_file_and_broken_json_are_left_alone(last):
    whole = [json.dumps([RECORD] * 9), "[" * 5000]
    assert last(call("read", whole[0], path="a.json"), call(ISSUE, whole[1]), result_fields=1) == whole


def test_top_items_apply_to_searches_only(last):
    hits, other = last(
        call("bash", LINES, command="rg x"), call("bash", LINES, command="make"), result_items=3
    )
    assert hits.count("\n") == 3 and "197 more results" in hits and other == LINES


def test_noise_goes_and_trouble_stays(last):
    log = (
        "\x1b[32mDEBUG\x1b[0m tick\n[2/9] Compiling a.c\ntest_a ... ok\n" * 5
        + "DEBUG error: no disk\nDEBUG = 1"
    )
    built_log, source = last(
        call("bash", log, command="make"), call("read", log, path="a.py"), log_noise="filtered"
    )
    assert built_log == "[15 routine lines left out.]\nDEBUG error: no disk\nDEBUG = 1" and source == log


@pytest.mark.parametrize(
    ("command", "watches"),
    [
        ("gh run watch 4", True),
        ("cd a && ci watch", True),
        ("grep watch a.py", False),
        ("git log --follow a", False),
    ],
)
def test_a_watched_status_is_its_last_line(last, command, watches):
    text = "In progress\n" * 20 + "Failed\n[exit status 1]"
    short = "[20 earlier status lines left out.]\nFailed\n[exit status 1]"
    assert last(call("bash", text, command=command), watched_status="last_line") == [
        short if watches else text
    ]


def test_only_reads_without_a_range_are_bounded(last):
    whole, ranged = last(
        call("read", LINES, path="a"), call("read", LINES, path="a", limit=200), read_lines=40
    )
    assert whole.splitlines()[39:] == ["line 39 of the output", "[160 more lines. Ask for a range: read a.]"]
    assert ranged == LINES


def test_an_inferred_read_tool_is_bounded_and_always_loaded(renderer):
    reading = call("Read", LINES, file_path="a", offset=0)
    made = session(user("Go."), reading, preamble=Preamble((SYSTEM,), inferred_tools(reading[0].calls)))
    first, second = built(renderer, made, read_lines=40, tool_loading="lazy").requests
    assert len(first.preamble.tools) == 1 and "160 more lines" in results(second)[0]


def test_a_repeated_call_gives_only_its_changes(last):
    edited = LINES.replace("line 7 ", "line seven ")
    reads = [call("read", text, path="a") for text in (LINES, LINES, edited)]
    first, same, changed, other = last(*reads, call("read", LINES, path="b"), repeat_results="changes")
    assert first == other == LINES and "same result" in same
    assert "-line 7 of the output\n+line seven of the output" in changed and len(changed) < 250


def test_a_change_is_sent_whole_once_what_it_refers_to_is_gone(renderer):
    made = session(user("Go."), call("read", LINES, path="a"), said("Read."), user("Start on the next task."),
                   call("read", LINES, path="a"))  # fmt: skip
    assert results(built(renderer, made, history="fresh", repeat_results="changes").requests[-1]) == [LINES]


def test_retries_leave_the_history_and_their_requests_only_as_an_upper_bound(renderer):
    tries = [call("bash", f"refused {n}\n[exit status 1]", command="push") for n in range(3)]
    made = session(user("Go."), *tries, call("bash", "ok", command="push"))
    dropped, never = (built(renderer, made, retries=way) for way in ("dropped", "never_made"))
    assert len(dropped.requests) == 5 and not dropped.upper_bound
    assert results(dropped.requests[-1]) == [
        f"[This call has failed 3 times running.]\n{tries[2][1].text}",
        "ok",
    ]
    assert [r.position for r in never.requests] == [0, 3, 4] and never.upper_bound
    assert results(never.requests[-1]) == [tries[0][1].text, "ok"]


def test_a_result_becomes_a_note_after_the_reply_to_it(last, renderer):
    log = LINES.replace("line 90 of the output", "error: disk 7 is full")
    note, short, newest = last(
        *(call("bash", t, command="make") for t in (log, "ok", log)), used_results="note"
    )
    assert "Extractive note on bash make" in note and "disk 7 is full" in note
    assert renderer.text_tokens(note) <= 64 and (short, newest) == ("ok", log)


def test_a_shell_takes_the_place_of_mcp_tools_in_history_and_reply(renderer):
    made = session(user("Go."), call(ISSUE, "one", title="a b", number=1))
    first, second = built(renderer, made, tool_surface="shell").requests
    assert [tool.name for tool in first.preamble.tools] == ["read", "bash", "edit"]
    assert ISSUE in first.preamble.system_text and second.messages[1] is first.reply
    assert first.reply.calls[0].arguments == {"command": f"mcp {ISSUE} --title 'a b' --number 1"}


def test_a_script_merges_a_loop_into_its_first_request(renderer):
    made = session(user("Go."), *(call(ISSUE, f"issue {n}", number=n) for n in range(3)), call("read", "x"))
    done = built(renderer, made, tool_surface="script")
    assert [r.position for r in done.requests] == [0, 3, 4] and done.upper_bound
    (script,) = done.requests[0].reply.calls
    assert done.requests[0].preamble.tools[-1].accepts(script.arguments)
    assert "[{'number': 0}, {'number': 1}, {'number': 2}]" in script.arguments["code"]
    assert results(done.requests[-1]) == ["issue 0\nissue 1\nissue 2", "x"]


def test_steps_that_find_nothing_to_do_keep_the_same_objects(renderer):
    made = session(user("Go."), call("read", "ok", path="a"))
    made = replace(made, requests=made.requests[-1:])
    (request,) = built(renderer, made, log_noise="filtered", result_cap_tokens=9, file_cap_tokens=9).requests
    assert (request.messages, request.preamble) == (made.requests[0].messages, made.requests[0].preamble)


def test_half_a_surrogate_pair_in_narrowed_json_can_still_be_tokenised(last):
    # JavaScript leaves one when it cuts a string inside an emoji.
    (text,) = last(call(ISSUE, json.dumps([RECORD | {"title": "Bug \ud83d"}] * 9)), result_items=1)
    assert json.loads(text.split("\n")[0]) == [RECORD | {"title": "Bug \ufffd"}]
