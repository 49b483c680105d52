"""What the `record` command saves, in each API."""

import json

import pytest

from tests.sessions.builders import (
    assistant,
    body,
    calls,
    exported,
    read,
    read_noting,
    requests,
    result,
    texts,
    user,
    write,
)
from tests.sessions.test_logs import EVENTS

CALL = {"type": "function_call", "call_id": "1", "name": "read", "arguments": '{"path":"a.py"}'}
ANSWER = {"role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}


def sse(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


STREAMS = {
    "/v1/chat/completions": (
        body(user("a")),
        EVENTS.replace('"prompt_tokens": 9', '"prompt_tokens": 9, "completion_tokens": 4'),
    ),
    "/api/v1/responses": (
        {"model": "m", "input": "a"},
        sse(
            *({"type": "response.output_item.done", "item": item} for item in (ANSWER, CALL)),
            {"type": "response.completed", "response": {"usage": {"input_tokens": 9, "output_tokens": 4}}},
        ),
    ),
    "/v1/messages": (
        {"model": "m", "max_tokens": 9, "messages": [user("a")]},
        sse(
            {
                "type": "message_start",
                "message": {"usage": {"input_tokens": 2, "cache_read_input_tokens": 7}},
            },
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *(delta(0, text="o"), delta(0, text="k")),
            {
                "type": "content_block_start",
                "index": 1,
                "content_block": {"type": "tool_use", "id": "1", "name": "read", "input": {}},
            },
            *(delta(1, partial_json='{"path":'), delta(1, partial_json='"a.py"}')),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}},
        ),
    ),
}


def exchange(request, response, path="/v1/chat/completions", time="noon", status=200, complete=True):
    fields = {"time": time, "path": path, "request": request, "status": status, "response": response}
    return {"format_version": 1} | fields | {"complete": complete}


def answered(message):
    return {"choices": [{"message": message}]}


@pytest.mark.parametrize("path", STREAMS)
def test_failed_attempts_are_not_turns_and_a_streamed_reply_is_joined(tmp_path, path):
    sent, stream = STREAMS[path]
    attempts = [
        exchange(sent, None, path, status=None, complete=False),
        exchange(sent, {"error": {"message": "busy"}}, path, status=503),
        exchange(sent, stream[: len(stream) // 2], path, complete=False),
        exchange(sent, {"input_tokens": 9}, "/v1/messages/count_tokens"),
    ]
    (request,) = requests(read(tmp_path, [*attempts, exchange(sent, stream, path)]))
    assert (request.reply.text, request.reply.calls[0].arguments) == ("ok", {"path": "a.py"})
    assert (texts(request.messages), request.recorded_tokens, request.reply_tokens) == (["a"], 9, 4)
    (given_up,) = requests(read(tmp_path, attempts))
    assert given_up.reply is None


def test_history_left_to_the_server_is_put_back(tmp_path):
    later = {
        "model": "m",
        "previous_response_id": "r",
        "input": [{"type": "function_call_output", "call_id": "1", "output": "c"}],
    }
    first = exchange({"model": "m", "input": "a"}, {"id": "r", "output": [ANSWER, CALL]}, "/v1/responses")
    second = exchange(later, {"output": [ANSWER]}, "/v1/responses")
    (session,) = read(tmp_path, [first, second])
    assert texts(session.requests[1].messages) == ["a", "ok", "c"]
    assert "only the server holds" in read_noting(write(tmp_path / "late.jsonl", [second]))[1][0]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_conversation_over_two_recordings_counts_each_call_once(tmp_path, names):
    history = [user("a"), assistant("b", "1"), result("1", "c"), assistant("d", "2")]
    for name, length in zip(names, (1, 3), strict=True):
        write(tmp_path / f"{name}.jsonl", [exchange(body(*history[:length]), answered(history[length]))])
    sessions, _ = read_noting(tmp_path)
    assert (len(requests(sessions)), calls(sessions)) == (2, {"read": 2})


@pytest.mark.parametrize("names", ["abc", "cba", "bca"])
def test_a_file_for_each_request_gives_each_request_once(tmp_path, names):
    history = [user("a"), assistant("b", "1"), result("1", "c"), assistant("d", "2"), result("2", "e")]
    for name, length in zip(names, (1, 3, 5), strict=True):
        write(tmp_path / f"{name}.json", [body(*history[:length])])
    sessions, _ = read_noting(tmp_path)
    assert sorted(len(sent["messages"]) for sent in exported(sessions)) == [2, 4, 6]
    assert calls(sessions) == {"read": 2}
