import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.sessions.export import chat_body
from harness.sessions.history import NO_RESULT
from harness.sessions.pi_messages import summary_message
from tests.sessions.builders import assistant, body, chained, exported, read, result, texts, user

HISTORY = [user("a"), assistant("b", "1"), result("1", "c"), assistant("d"), user("e")]
LOG = [body(*HISTORY[:length]) for length in (1, 3, 5)]
SIDE = body(user("Summarise."), system="You summarise.", tools=False)


@pytest.mark.parametrize("records", [[HISTORY], HISTORY, [{"messages": HISTORY[:4]}]])
def test_a_transcript_has_one_request_for_each_reply(tmp_path, records):
    (session,) = read(tmp_path, records)
    assert texts(request.reply for request in session.requests) == ["b", "d"]
    assert texts(chained(session)) == list("abcd")


def test_a_lone_body_also_counts_as_a_request(tmp_path):
    assert exported(read(tmp_path, [LOG[-1]])) == LOG


def test_a_log_takes_replies_from_the_next_request_and_shares_objects(tmp_path):
    (session,) = read(tmp_path, LOG)
    _, second, third = session.requests
    assert third.reply is None
    assert third.messages == (*second.messages, second.reply, *third.added)
    assert third.preamble is second.preamble


def test_a_log_that_starts_midway_invents_no_requests(tmp_path):
    assert exported(read(tmp_path, LOG[1:])) == LOG[1:]


def test_a_retry_and_a_changing_prompt_stay_in_the_session(tmp_path):
    (session,) = read(tmp_path, [LOG[0], LOG[0], body(*HISTORY[:3], system="It is noon.")])
    assert [request.reply is None for request in session.requests] == [True, False, True]
    assert session.requests[2].preamble.tools == session.requests[0].preamble.tools


def test_side_requests_are_not_turns_but_are_exported_in_place(tmp_path):
    log = [SIDE, LOG[0], SIDE, LOG[1]]
    sessions = read(tmp_path, log)
    assert [len(session.requests) for session in sessions] == [2]
    assert exported(sessions) == log


def test_a_title_request_does_not_join_two_conversations(tmp_path):
    assert len(read(tmp_path, [*LOG, SIDE, body(user("other"))])) == 2


def test_whole_conversations_on_separate_lines_stay_apart(tmp_path):
    records = [{"messages": [*HISTORY[:3], assistant(ending)]} for ending in "xy"]
    assert [texts(chained(session)) for session in read(tmp_path, records)] == [list("abcx"), list("abcy")]


@pytest.mark.parametrize(
    ("between", "history", "dropped"),
    [
        ([], [user("sum"), *HISTORY[3:]], "abc"),
        ([], [HISTORY[0], user("sum"), *HISTORY[3:]], "bc"),
        ([SIDE], [user("sum")], "abcde"),
        ([], [user(summary_message("sum").text)], "abcde"),
    ],
)
def test_a_compacted_history_stays_in_its_session(tmp_path, between, history, dropped):
    (session,) = read(tmp_path, [*LOG, *between, body(*history, assistant("f"), user("g"))])
    compaction = session.requests[-1].compaction
    assert (compaction.summary, texts(compaction.dropped)) == ("sum", list(dropped))
    assert texts(chained(session)) == list("abcdefg")


@pytest.mark.parametrize("history", [HISTORY[3:], [*HISTORY[:2], result("1", "[cleared]"), *HISTORY[3:]]])
def test_trimming_is_not_compaction(tmp_path, history):
    (session,) = read(tmp_path, [*LOG, body(*history, assistant("f"), user("g"))])
    assert session.requests[-1].compaction is None
    assert texts(chained(session)) == list("abcdefg")


def test_a_reminder_that_moves_to_the_end_of_each_request_keeps_one_session(tmp_path):
    (session,) = read(tmp_path, [body(*HISTORY[:length], user("Mind!")) for length in (1, 3, 5)])
    assert texts(request.reply for request in session.requests[:2]) == ["b", "d"]
    assert not any(request.compaction for request in session.requests)


def stream(finish_reason):
    deltas = [
        {"content": "o"},
        {"content": "k", "tool_calls": [{"index": 0, "id": "1", "function": {"name": "read"}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": '{"path":'}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": '"a.py"}'}}]},
    ]
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return [*chunks, {"choices": [{"finish_reason": finish_reason}], "usage": {"prompt_tokens": 9}}]


WHOLE = {"choices": [{"message": assistant("ok", "1")}], "usage": {"prompt_tokens": 9}}
EVENTS = "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in stream("stop")) + "data: [DONE]\n"


@pytest.mark.parametrize(
    "record",
    [
        LOG[0] | {"response": WHOLE, "latency_sec": 1},
        {"request": {"body": json.dumps(LOG[0])}, "response": {"body": json.dumps(WHOLE)}},
        {"request": {"body": LOG[0], "headers": {"authorization": "secret"}}, "response": {"body": EVENTS}},
        {"request": LOG[0], "response": {"sse_events": [{"data": chunk} for chunk in stream("stop")]}},
    ],
)
def test_a_recorded_response_is_the_reply(tmp_path, record):
    (request,) = read(tmp_path, [record])[0].requests
    assert (request.reply.text, request.reply.calls[0].arguments) == ("ok", {"path": "a.py"})
    assert request.recorded_tokens == 9
    assert chat_body(request) == LOG[0]


def test_a_stream_that_broke_off_is_no_reply(tmp_path):
    assert read(tmp_path, [{"request": LOG[0], "response": stream(None)}])[0].requests[0].reply is None


def test_a_prefilled_reply_is_part_of_the_request(tmp_path):
    log = [LOG[0], body(*HISTORY[:3], assistant("Sure")) | {"stream": True}]
    assert exported(read(tmp_path, log)) == log


def test_histories_are_mended(tmp_path):
    history = [user("a"), assistant("b", "1", "2"), user("wait"), result("1", "late"), result("9", "stray")]
    messages = read(tmp_path, [body(*history)])[0].requests[-1].messages
    assert texts(messages) == ["a", "b", "late", NO_RESULT, "wait", "stray"]
    assert messages[-1].role == "user"


def test_legacy_calls_and_invalid_arguments(tmp_path):
    call = {"role": "assistant", "function_call": {"name": "read", "arguments": '{"path": '}}
    request = read(tmp_path, [body(user("a"), call, {"role": "function", "name": "read", "content": "r"})])
    _, asked, answer = request[0].requests[-1].messages
    assert asked.calls[0].arguments == {"input": '{"path": '}
    assert (answer.role, answer.call_id) == ("tool", asked.calls[0].id)


def test_a_changed_message_is_exported_as_changed(tmp_path):
    request = read(tmp_path, LOG)[0].requests[0]
    changed = replace(request, messages=(replace(request.messages[0], text="new"),))
    assert chat_body(changed)["messages"][1]["content"] == [{"type": "text", "text": "new"}]


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=2, max_size=12))
def test_interleaved_conversations_come_apart_and_export_unchanged(tmp_path_factory, steps):
    histories, log = {}, []
    for who, calls in steps:
        # Everything but the opening words repeats, within a conversation and across them.
        turn = [assistant("", "0"), result("0", "ok")] if calls else [assistant("Done."), user("continue")]
        histories[who] = histories[who] + turn if who in histories else [user(f"task {who}")]
        log.append(body(*histories[who]))
    sessions = read(tmp_path_factory.mktemp("log"), log)
    assert exported(sessions) == log
    assert [texts(chained(s)) for s in sessions] == [[m["content"] for m in h] for h in histories.values()]


def test_equal_results_without_ids_each_answer_their_own_call(tmp_path):
    done = {"role": "tool", "content": "ok"}
    log = [body(user(call), assistant("", call), done) for call in ("first", "second")]
    assert [s.requests[-1].messages[-1].call_id for s in read(tmp_path, log)] == ["first", "second"]
