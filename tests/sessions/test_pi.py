import json

from harness.sessions.history import NO_RESULT
from harness.sessions.reading import read_sessions
from tests.sessions.builders import READ, chained, exported, pi, pi_reply, pi_result, read, texts, user, write


def compaction(summary, kept):
    return {"type": "compaction", "summary": summary, "firstKeptEntryId": kept}


def test_each_reply_is_a_request_that_reuses_earlier_objects(tmp_path):
    (session,) = read(
        tmp_path, pi(user("go"), pi_reply("look", "c"), pi_result("c", "seen"), pi_reply("done"))
    )
    first, second = session.requests
    assert texts(second.messages) == ["go", "look", "seen"]
    assert second.messages == (*first.messages, first.reply, *second.added)
    assert second.preamble is first.preamble


def test_system_messages_fold_in_order(tmp_path):
    start = {
        "sections": {"preamble": "P", "skills": "S", "cwd": "C"},
        "toolsAdded": [READ, READ | {"name": "x"}],
    }
    change = {
        "sections": {"preamble": "P2", "skills": None, "addendum": "A", "todo": "T"},
        "toolsRemoved": [{"name": "x"}],
        "toolsAdded": [READ | {"name": "mcp__git__log"}],
    }
    system = {"role": "system", "content": ""}
    records = pi(system | start, user("a"), pi_reply("b"), system | change, user("c"), pi_reply("d"))
    before, after = (request.preamble for request in read(tmp_path, records)[0].requests)
    assert before.system_text == "P\n\nS\n\nC"
    assert after.system_text == "P2\n\nC\n\nA\n\nT"
    assert [section.category for section in after.sections[2:]] == ["instruction_files", "extensions"]
    assert [tool.category for tool in after.tools] == ["builtin_tools", "mcp_tools"]
    assert after.tools[0] is before.tools[0]


def test_compaction_keeps_the_tail_and_can_be_undone(tmp_path):
    records = pi(
        *(user("a"), pi_reply("b"), user("c"), pi_reply("d"), compaction("one", "3")),
        *(user("e"), pi_reply("f"), compaction("two", "8"), user("g"), pi_reply("h")),
    )
    (session,) = read(tmp_path, records)
    third, fourth = session.requests[2:]
    assert texts(third.messages[1:]) == ["c", "d", "e"]
    assert third.messages[0].text.endswith("<summary>\none\n</summary>")
    assert (third.compaction.summary, texts(third.compaction.dropped)) == ("one", ["a", "b"])
    assert fourth.compaction.dropped == (*third.messages, third.reply)
    assert texts(fourth.messages[1:]) == ["g"]
    assert texts(chained(session)) == list("abcdefgh")


def test_version_1_goes_by_file_order_and_counts_the_header(tmp_path):
    messages = [user("a"), pi_reply("b"), user("c"), pi_reply("d")]
    records = [{"type": "session"}, *({"type": "message", "message": message} for message in messages)]
    records.insert(4, {"type": "compaction", "summary": "s", "firstKeptEntryIndex": 2})
    assert texts(read(tmp_path, records)[0].requests[1].messages[1:]) == ["b", "c"]


def test_an_abandoned_branch_is_a_session_of_its_own_requests(tmp_path):
    back = {"type": "branch_summary", "summary": "tried", "parentId": "2"}
    sessions = read(tmp_path, pi(user("a"), pi_reply("b"), user("old"), pi_reply("x"), back, pi_reply("y")))
    active, abandoned = sessions
    assert texts(request.reply for request in active.requests) == ["b", "y"]
    assert active.requests[1].messages[2].text.endswith("<summary>\ntried</summary>")
    assert texts(chained(abandoned)) == ["a", "b", "old", "x"]
    assert len(abandoned.requests) == 1
    assert exported(sessions)[1]["messages"][-1]["content"][0]["text"] == "old"


def test_context_edits_apply_from_then_on(tmp_path):
    records = pi(
        *(user("a"), pi_reply("b", "c"), pi_result("c", "long"), user("aside"), pi_reply("d")),
        {"type": "context_edit", "targetId": "3", "replacement": {"content": "short"}},
        {"type": "context_edit", "targetId": "4", "replacement": None},
        *(user("e"), pi_reply("f")),
    )
    requests = read(tmp_path, records)[0].requests
    assert texts(requests[1].messages) == ["a", "b", "long", "aside"]
    assert texts(requests[2].messages) == ["a", "b", "short", "d", "e"]


def test_a_failed_reply_was_a_request_but_joins_no_history(tmp_path):
    records = pi(user("a"), pi_reply("half", "c1", stopReason="aborted"), pi_reply("b", "c2"), pi_reply("d"))
    failed, _, last = read(tmp_path, records)[0].requests
    assert failed.reply is None
    assert texts(last.messages) == ["a", "b", NO_RESULT]


def test_shell_commands_extension_messages_and_images_become_user_text(tmp_path):
    shell = {"role": "bashExecution", "command": "make", "output": "no", "exitCode": 2}
    records = pi(
        shell,
        shell | {"excludeFromContext": True},
        {"type": "custom_message", "content": "hidden", "display": False},
        {"role": "hookMessage", "content": "hook"},
        {"type": "label", "targetId": "1"},
        user([{"type": "text", "text": "see"}, {"type": "image", "data": "AAAA"}]),
        pi_reply("ok"),
    )
    messages = read(tmp_path, records)[0].requests[0].messages
    assert {message.role for message in messages} == {"user"}
    shell_text = "Ran `make`\n```\nno\n```\n\nCommand exited with code 2"
    assert texts(messages) == [shell_text, "hidden", "hook", "see\n[image]"]


def test_thinking_goes_back_only_to_its_own_model_and_in_its_own_field(tmp_path):
    thoughtful = pi_reply("b", model="one")
    thoughtful["content"].append({"type": "thinking", "thinking": "hm", "thinkingSignature": "reasoning"})
    records = pi(user("a"), thoughtful, user("c"), pi_reply("d", model="one"), user("e"), pi_reply("f"))
    _, same, other = exported(read(tmp_path, records))
    assert same["messages"][2] == {"role": "assistant", "content": "b", "reasoning": "hm"}
    assert other["messages"][2] == {"role": "assistant", "content": "b"}


def test_a_shared_session_carries_its_preamble(tmp_path):
    share = {"type": "custom", "customType": "pi.share", "data": {"systemPrompt": "Hi.", "tools": [READ]}}
    preamble = read(tmp_path, pi(user("a"), pi_reply("b"), share))[0].requests[0].preamble
    assert (preamble.system_text, preamble.tools[0].name, preamble.inferred) == ("Hi.", "read", False)


def test_a_lost_line_does_not_cut_off_the_history_before_it(tmp_path):
    records = pi(user("a"), pi_reply("b", "c"), pi_result("c", "lost"), pi_reply("d"))
    path = write(tmp_path / "s.jsonl", records)
    path.write_text(path.read_text().replace(json.dumps(records[3]), '{"id": "3", "par'))
    (session,) = read_sessions([path])
    assert session.skipped_lines == 1
    assert texts(session.requests[1].messages) == ["a", "b", NO_RESULT]


def test_calls_count_even_in_a_failed_reply_or_a_script(tmp_path):
    script = pi_result("2", "ran") | {"nestedCalls": {"calls": [{"name": "grep"}]}, "isError": True}
    records = pi(
        user("a"), pi_reply("half", "1", stopReason="aborted"), pi_reply("b", "2"), script, pi_reply("c")
    )
    (session,) = read(tmp_path, records)
    assert session.tool_calls == {"read": 2, "grep": 1}
    assert session.requests[-1].messages[-1].failed
