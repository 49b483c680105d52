import pytest

from tests.sessions.builders import calls, chained, read, read_noting, records_of, requests, texts, write

ROLLOUT = records_of("codex.jsonl")


def item(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def line(payload, kind="response_item"):
    return {"type": kind, "payload": payload}


def turn(question, answer):
    return [line(item("user", question)), line(item("assistant", answer))]


def test_the_preamble_is_split_and_still_lacks_its_tools(tmp_path):
    preamble = read(tmp_path, [*ROLLOUT[:3], *turn("a", "b")])[0].requests[0].preamble
    assert [part.category for part in preamble.sections] == ["system_prompt", "skills", "instruction_files"]
    assert preamble.inferred


@pytest.mark.parametrize("listed", [True, False])
def test_the_reply_that_wrote_a_summary_is_no_turn(tmp_path, listed):
    history = [item("user", "Why does make fail?"), item("user", "Add it."), item("user", "Note: gist")]
    compacted = line(
        {"message": "Note: gist", "replacement_history": history if listed else None}, "compacted"
    )
    (session,) = read(tmp_path, [*ROLLOUT, line(item("assistant", "gist")), compacted, *turn("e", "f")])
    last = session.requests[-1]
    assert len(session.requests) == 5
    assert texts(last.messages) == ["Why does make fail?", "Add it.", "Note: gist", "e"]
    assert (last.compaction.summary, len(last.compaction.dropped), texts(last.added)) == (
        "Note: gist",
        7,
        ["e"],
    )


def test_a_rollback_removes_turns_from_the_context(tmp_path):
    back = line({"type": "thread_rolled_back", "num_turns": 1}, "event_msg")
    (session,) = read(tmp_path, [*turn("a", "b"), *turn("c", "d"), back, *turn("e", "f")])
    assert texts(session.requests[-1].messages) == list("abe")


def test_a_fork_with_new_times_and_its_own_header_is_counted_once(tmp_path):
    header = line({"id": "fork", "base_instructions": {"text": "You are Codex, newer."}}, "session_meta")
    write(tmp_path / "a.jsonl", ROLLOUT)
    write(tmp_path / "b.jsonl", [header, *(r | {"timestamp": "later"} for r in ROLLOUT), *turn("e", "f")])
    sessions, _ = read_noting(tmp_path)
    assert [len(session.requests) for session in sessions] == [4, 1]
    assert calls(sessions) == {"shell": 3}
    assert len(requests(sessions)[-1].messages) == 10


def test_the_oldest_files_have_no_envelope(tmp_path):
    header = {"id": "s", "timestamp": "then", "instructions": "Be brief."}
    shell = {"type": "local_shell_call", "call_id": "1", "action": {"command": ["ls"]}}
    output = {
        "type": "function_call_output",
        "call_id": "1",
        "output": '{"output":"no","metadata":{"exit_code":2}}',
    }
    records = [
        header,
        {"record_type": "state"},
        item("user", "a"),
        shell,
        output,
        {"type": "web_search_call"},
        item("assistant", "b"),
    ]
    (session,) = read(tmp_path, records)
    assert session.tool_calls == {"local_shell": 1, "web_search": 1}
    assert [message.failed for message in chained(session)] == [False, False, True, False]
