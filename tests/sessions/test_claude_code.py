import pytest

from harness.sessions.reading import read_preamble
from harness.sessions.thread import CLEARED
from tests.sessions.builders import FIXTURES, calls, chained, read, read_noting, records_of, texts, write


def said(text, **fields):
    return {"type": "user", "message": {"content": text}} | fields


def reply(text, usage=None, **fields):
    message = {"id": text, "content": [{"type": "text", "text": text}], "usage": usage}
    return {"type": "assistant", "message": message} | fields


def chain(*records, prefix="", parent=None, **shared):
    """Numbers the records from 1, each the child of the one before unless it names a parent."""
    for number, record in enumerate(records, 1):
        yield {"uuid": f"{prefix}{number}", "parentUuid": parent} | shared | record
        parent = f"{prefix}{number}"


def boundary(before, **details):
    fields = {"parentUuid": None, "logicalParentUuid": before, "compactMetadata": details}
    return {"type": "system", "subtype": "compact_boundary"} | fields


@pytest.mark.parametrize(
    ("details", "kept"),
    [
        ({}, ""),
        ({"preservedMessages": {"anchorUuid": "6", "uuids": ["3", "4"]}}, "cd"),
        ({"preservedSegment": {"anchorUuid": "6", "headUuid": "3", "tailUuid": "4"}}, "cd"),
    ],
)
def test_compaction_restarts_the_context_and_can_be_undone(tmp_path, details, kept):
    before = said("a"), reply("b"), said("c"), reply("d")
    records = list(
        chain(*before, boundary("4", **details), said("S", isCompactSummary=True), said("e"), reply("f"))
    )
    (session,) = read(tmp_path, records)
    last = session.requests[-1]
    assert texts(last.messages) == list(f"S{kept}e")
    assert (last.compaction.summary, texts(last.compaction.dropped)) == ("S", list("abcd".removesuffix(kept)))
    assert texts(chained(session)) == list("abcdef")


def test_a_file_that_starts_at_a_compaction_lacks_nothing(tmp_path):
    records = chain(boundary("elsewhere"), said("S", isCompactSummary=True), reply("b", {"input_tokens": 9}))
    (session,), warnings = read_noting(write(tmp_path / "s.jsonl", records))
    assert (texts(chained(session)), session.requests[0].recorded_tokens, warnings) == (["S", "b"], 9, [])


def test_a_file_that_starts_midway_does_not_size_its_preamble_from_usage(tmp_path):
    records = chain(said("a"), reply("b", {"input_tokens": 90_000}), parent="gone")
    (session,), (warning,) = read_noting(write(tmp_path / "s.jsonl", records))
    assert session.requests[0].preamble.estimated_tokens is None
    assert "1 parent record(s)" in warning


def test_cleared_results_are_not_sent_again(tmp_path):
    clearing = {"type": "system", "microcompactMetadata": {"compactedToolIds": ["call_1"]}}
    records = records_of("claude-code.jsonl")
    records += chain(clearing, said("more"), reply("ok"), parent=records[-1]["uuid"])
    *_, before, after = read(tmp_path, records)[0].requests
    assert (before.messages[2].text, after.messages[2].text) == ("all: café", CLEARED)


def test_a_rewind_leaves_an_abandoned_branch(tmp_path):
    records = chain(said("a"), reply("b"), said("old"), reply("x"), said("new", parentUuid="2"), reply("y"))
    active, left = read(tmp_path, list(records))
    assert (texts(chained(active)), active.abandoned) == (["a", "b", "new", "y"], False)
    assert (texts(chained(left)), left.abandoned) == (["a", "b", "old", "x"], True)
    assert [request.copied for request in left.requests] == [2]


def test_a_made_up_reply_is_no_request_and_a_count_in_progress_is_unknown(tmp_path):
    notice = reply("API Error", isApiErrorMessage=True)
    notice["message"]["model"] = "<synthetic>"
    (session,) = read(tmp_path, list(chain(said("a"), notice, reply("long " * 99, {"output_tokens": 3}))))
    assert [(texts(r.messages), r.reply_tokens) for r in session.requests] == [(["a"], None)]


def test_sub_agents_are_sessions_that_do_not_take_the_main_preamble(tmp_path):
    inline = chain(said("inline"), reply("one"), prefix="i", isSidechain=True)
    main = write(tmp_path / "s.jsonl", [*records_of("claude-code.jsonl"), *inline])
    own = write(tmp_path / "s/subagents/agent-1.jsonl", chain(said("apart"), reply("two"), isSidechain=True))
    given = read_preamble(FIXTURES / "anthropic.json")
    for paths in ([main], [tmp_path], [main, tmp_path]):
        sessions, _ = read_noting(*paths, preamble=given)
        outline = [(s.name, s.subagent, s.requests[0].preamble.inferred) for s in sessions]
        assert outline == [("s", False, False), ("s-2", True, True), ("agent-1", True, True)]
        assert calls(sessions) == {"Bash": 3}
    assert read_noting(own, preamble=given)[0][0].requests[0].preamble is given


def test_attachments_are_preamble_at_the_start_and_messages_later(tmp_path):
    def attached(kind, **fields):
        return {"type": "attachment", "attachment": {"type": kind} | fields}

    tool = {"name": "Bash", "input_schema": {"properties": {"command": {}}}}
    records = chain(
        attached("prompt_snapshot", systemPrompt=["Be brief."], tools=[tool]),
        attached("instructions", files=[{"path": "CLAUDE.md", "content": "Use tabs."}]),
        *(said("a"), reply("b"), attached("nested_memory", content={"content": "Here, spaces."}), reply("c")),
    )
    first, second = read(tmp_path, list(records))[0].requests
    assert [(s.category, s.text) for s in first.preamble.sections] == [
        ("system_prompt", "Be brief."),
        ("instruction_files", "Use tabs."),
    ]
    assert (first.preamble.inferred, first.preamble.tools[0].category) == (False, "builtin_tools")
    assert (second.preamble, texts(second.added)) == (first.preamble, ["Here, spaces."])


def test_responses_that_share_an_id_are_told_apart_by_usage(tmp_path):
    first, second = reply("b", {"input_tokens": 5}), reply("d", {"input_tokens": 9})
    second["message"]["id"] = "b"
    assert texts(chained(read(tmp_path, list(chain(said("a"), first, said("c"), second)))[0])) == list("abcd")
