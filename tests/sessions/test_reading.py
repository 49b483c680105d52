import copy
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UserError
from harness.sessions import history
from harness.sessions.reading import read_preamble, read_sessions
from tests.sessions.builders import (
    FIXTURES,
    assert_calls_are_answered,
    assistant,
    chained,
    exported,
    pi,
    read,
    user,
)


def records_of(name):
    return [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]


def test_the_session_and_its_log_hold_the_same_requests():
    rebuilt = exported(read_sessions([FIXTURES / "pi.jsonl"]))
    sent = [body for body in records_of("requests.jsonl") if "tools" in body]
    assert rebuilt == [{"messages": body["messages"], "tools": body["tools"]} for body in sent]
    assert read_preamble(FIXTURES / "pi.jsonl").system_text == sent[0]["messages"][0]["content"]


def test_folders_are_searched_and_names_are_unique(tmp_path):
    for name in ("a/session.jsonl", "b/session.jsonl", "b/session-2.JSONL", "c/<b>$x\n.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(FIXTURES / "pi.jsonl", tmp_path / name)
    for name, text in {"empty.jsonl": "", "package.json": '{"name": "x"}', "build.log": "done"}.items():
        (tmp_path / name).write_text(text)
    sessions = read_sessions([tmp_path, tmp_path / "b/../a/session.jsonl"])
    assert [session.name for session in sessions] == ["session", "session-2", "session-3", "b-x"]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "is empty"),
        (pi(user("hello")), "holds no request"),
        ([{"name": "x"}], "not a session"),
        (
            [{"role": "human", "content": "a"}, assistant("b")],
            "session.jsonl: A message has the role 'human'",
        ),
        ([{"type": "session_meta", "payload": {}}], "Codex"),
        ([{"type": "summary"}, {"parentUuid": None, "message": user("a")}], "Claude Code"),
        ([user("a") | {"timestamp": "2026-01-01"}], "gptme"),
        ([{"system": "s", "messages": [user("a")]}], "Anthropic"),
        ([[user("a"), assistant([{"type": "tool_use", "name": "x"}])]], "Anthropic"),
        ([{"input": [user("a")]}], "Responses"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path, records, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, records)
    with pytest.raises(UserError, match=f"No sessions were found.*{cause}"):
        read_sessions([tmp_path])


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        read_sessions([tmp_path / "gone.jsonl"])


def test_a_limit_is_reported_even_in_a_folder(monkeypatch):
    monkeypatch.setattr(history, "MAX_MESSAGES", 2)
    with pytest.raises(UserError, match=r"pi\.jsonl: A request holds over 2 messages"):
        read_sessions([FIXTURES])


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@settings(max_examples=300)
@given(st.sampled_from(["pi.jsonl", "requests.jsonl"]), st.data())
def test_a_damaged_file_gives_valid_histories_or_a_refusal(tmp_path_factory, name, data):
    records = records_of(name)
    junk = st.sampled_from([None, 7, True, "", "3", "assistant", "tool", [], [[]], [{}], {}, {"type": []}])
    for parent, key in data.draw(st.lists(st.sampled_from(list(slots(records))), min_size=1, max_size=6)):
        parent[key] = copy.deepcopy(data.draw(junk))
    try:
        sessions = read(tmp_path_factory.getbasetemp(), records)
    except UserError:
        return
    assert exported(sessions)
    for session in sessions:
        last_reply = session.requests[-1].reply
        assert_calls_are_answered(chained(session)[: -1 if last_reply else None])
        for request in session.requests:
            assert_calls_are_answered(request.messages)
