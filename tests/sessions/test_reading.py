import gc
import shutil
import weakref

import pytest

from harness.errors import UserError
from harness.sessions import history
from harness.sessions.reading import iter_sessions, read_preamble, read_sessions
from tests.sessions.builders import (
    EVERY_FORMAT,
    FIXTURES,
    assistant,
    calls,
    chained,
    exported,
    pi,
    pi_reply,
    read,
    read_noting,
    records_of,
    requests,
    texts,
    user,
    write,
)


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_every_format_gives_the_same_conversation(name):
    (session,), warnings = read_noting(FIXTURES / name)
    messages = chained(session)
    assert [m.role[0] for m in messages] == list("uattauata")
    assert [r.reply.text.strip() for r in session.requests] == [
        "Looking.",
        "The rule is missing.",
        "",
        "Added.",
    ]
    assert [call.arguments["command"] for m in messages for call in m.calls] == [
        "cat Makefile",
        "make",
        "touch café",
    ]
    assert session.requests[-1].messages == tuple(messages[:-1])
    assert (session.tool_calls.total(), warnings) == (3, [])
    assert {
        tool.category for tool in session.requests[0].preamble.tools if tool.name in session.tool_calls
    } == {"builtin_tools"}
    if name not in ("atif.json", "swe-agent.traj"):
        assert [m.failed for m in messages if m.role == "tool"] == [False, True, False]
    if name in EVERY_FORMAT[:6]:
        assert [(r.recorded_tokens, r.reply_tokens) for r in session.requests] == [
            (n, 20) for n in (1000, 1100, 1200, 1300)
        ]


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_an_export_reads_back_the_same(tmp_path, name):
    bodies = exported(read_sessions([FIXTURES / name]))
    assert exported(read(tmp_path, bodies)) == bodies


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
@pytest.mark.parametrize(
    "name", ["pi.jsonl", "claude-code.jsonl", "gptme/conversation.jsonl", "recording.jsonl"]
)
def test_a_copy_made_at_any_line_is_counted_once(tmp_path, name, order):
    records, (whole,) = records_of(name), read_sessions([write(tmp_path / "x.jsonl", records_of(name))])
    for length in range(1, len(records) + 1):
        write(tmp_path / "in" / f"{order[0]}.jsonl", records[:length])
        write(tmp_path / "in" / f"{order[1]}.jsonl", records)
        sessions, _ = read_noting(tmp_path / "in")
        assert len(requests(sessions)) == len(whole.requests)
        assert calls(sessions) == whole.tool_calls


def test_a_fork_keeps_its_history_but_not_the_requests(tmp_path):
    shared = [user("a"), pi_reply("b", "1", timestamp=1)]
    for name, time in (("a", 2), ("b", 3)):
        write(tmp_path / f"{name}.jsonl", pi(*shared, user(name), pi_reply("end", "2", timestamp=time)))
    (first, fork), warnings = read_noting(tmp_path)
    (request,) = fork.requests
    assert texts(request.messages) == ["a", "b", history.NO_RESULT, "b"]
    assert (request.added, request.copied) == (request.messages, 2)
    assert (first.tool_calls, fork.tool_calls) == ({"read": 2}, {"read": 1})
    assert "Left out 1 request" in warnings[0]


def test_the_same_words_at_another_time_are_no_copy(tmp_path):
    for time in (1, 2):
        write(tmp_path / f"{time}.jsonl", pi(user("a"), pi_reply("b", "1", timestamp=time)))
    assert calls(read_sessions([tmp_path])) == {"read": 2}


def test_one_file_is_held_at_a_time(tmp_path):
    for number in range(3):
        write(tmp_path / f"{number}.jsonl", pi(user(str(number)), pi_reply("b")))
    sessions = iter_sessions([tmp_path])
    first = weakref.ref(next(sessions).requests[0].messages[0])
    write(tmp_path / "2.jsonl", pi(user("read late"), pi_reply("b")))
    next(sessions)
    gc.collect()
    assert first() is None
    assert next(sessions).requests[0].messages[0].text == "read late"


def test_the_session_and_its_log_hold_the_same_requests():
    rebuilt = exported(read_sessions([FIXTURES / "pi.jsonl"]))
    sent = [body for body in records_of("requests.jsonl") if "tools" in body]
    assert rebuilt == [{"messages": body["messages"], "tools": body["tools"]} for body in sent]
    assert read_preamble(FIXTURES / "pi.jsonl").system_text == sent[0]["messages"][0]["content"]


def test_folders_are_searched_and_names_are_unique(tmp_path):
    for name in ("a/session.jsonl", "b/session.jsonl", "b/session-2.JSONL", "c/<b>$x\n.jsonl"):
        write(tmp_path / name, pi(user(name), pi_reply("b")))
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
        ([{"type": "session_meta", "payload": {}}], "holds no request"),
        ([{"role": "user", "parts": [{"text": "a"}]}], "not a session"),
        ([{"model": "m", "input": "to be embedded"}], "not a session"),
        ([{"format_version": 2, "time": "now"}], "recording in format 2.*Upgrade"),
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


def test_a_file_past_a_limit_is_named_and_does_not_stop_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_MESSAGES", 2)
    with pytest.raises(UserError, match=r"pi\.jsonl: A request holds over 2 messages"):
        read_sessions([shutil.copy(FIXTURES / "pi.jsonl", tmp_path / "pi.jsonl")])
    write(tmp_path / "short.jsonl", pi(user("a"), pi_reply("b")))
    (tmp_path / "private.log").write_text("no session")
    (session,), (named, counted) = read_noting(tmp_path)
    assert session.name == "short"
    assert named.startswith("Passed over a file. pi.jsonl: A request holds over 2")
    assert counted.startswith("Passed over 1 file(s)")
