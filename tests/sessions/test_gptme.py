import pytest

from harness.sessions.gptme_calls import parse
from tests.sessions.builders import FIXTURES, chained, exported, read, read_noting, texts, write


def log(*lines):
    return [
        {"role": role, "content": text, "timestamp": str(n)} | dict(*more)
        for n, (role, text, *more) in enumerate(lines)
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("```shell\nls\n```\n```py\n1\n```\n```python\n1\n```\n```a.py\n```", ["shell", "ipython"]),
        ("````save a.md\n```shell\nls\n```\n````\n```git.log\n{}\n```", ["save", "git.log"]),
        ("<think>\n```shell\nls\n```\n</think>\n```\n@shell(1): {}\n```", []),
        ('<tool-use>\n<save args="a">\n<b>1 < 2\n</save>\n<shell>ls</shell>\n</tool-use>', ["save", "shell"]),
        ('<function_calls><invoke name="shell">ls</invoke></function_calls>', ["shell"]),
        ('@shell(a:1): {\n"command": "```"\n}\n@save(2): {"cut', ["shell"]),
    ],
)
def test_calls_in_each_syntax(text, names):
    reply = parse(text, {"git.log"})
    assert [call["function"]["name"] for call in reply.native] + [
        call.name for call in reply.written
    ] == names


def test_markdown_calls_stay_text_and_no_tools_are_sent(tmp_path):
    call = "```shell\nls\n```"
    sessions = read(
        tmp_path,
        log(
            ("system", "P"),
            ("user", "a"),
            ("assistant", call),
            ("system", "x"),
            ("system", "y"),
            ("system", "z", {"ui_only": True}),
            ("assistant", "b"),
        ),
    )
    assert sessions[0].tool_calls == {"shell": 1}
    (sent,) = exported(sessions)[-1].values()
    assert [(m["role"], m["content"][0]["text"]) for m in sent] == [
        ("system", "P"),
        ("user", "a"),
        ("assistant", call),
        ("system", "x\n\ny"),
    ]


def test_an_instruction_file_comes_from_the_copy_beside_the_log(tmp_path):
    (session,), _ = read_noting(FIXTURES / "gptme")
    last = session.requests[0].preamble.sections[-1]
    assert last.category == "instruction_files"
    assert last.text.endswith("````AGENTS.md\nUse tabs.\n\n## Git Status\n\nNever push.\n\n````")
    (tmp_path / "secret.md").write_text("private")
    attached = {
        "files": [str(tmp_path / "secret.md")],
        "file_hashes": {str(tmp_path / "secret.md"): "../secret"},
    }
    (tmp_path / "files").mkdir()
    (session,), (warning,) = read_noting(
        write(tmp_path / "c.jsonl", log(("user", "a", attached), ("assistant", "b")))
    )
    assert texts(chained(session)) == ["a", "b"]
    assert "1 attachment(s)" in warning


def test_a_new_prompt_replaces_the_old_and_passing_notes_expire(tmp_path):
    records = log(
        *(
            ("system", "old", {"pinned": True}),
            ("user", "a"),
            ("system", "note", {"ephemeral_ttl": 0}),
            ("assistant", "b"),
        ),
        *(("system", "new", {"metadata": {"prompt_generation": "2"}}), ("user", "c"), ("assistant", "d")),
    )
    sent = [(r.preamble.system_text, texts(r.messages)) for r in read(tmp_path, records)[0].requests]
    assert sent == [("old", ["a", "note"]), ("new", ["a", "b", "c"])]


def test_requests_after_a_compaction_follow_its_view(tmp_path):
    notice = ("system", "View: compacted-001 (master branch preserved)", {"ui_only": True})
    records = log(
        ("system", "P"), ("user", "a"), ("assistant", "b"), notice, ("user", "c"), ("assistant", "d")
    )
    write(tmp_path / "conversation.jsonl", records)
    write(tmp_path / "views/compacted-001.jsonl", [records[0], *log(("user", "S")), *records[3:]])
    write(tmp_path / "events.jsonl", [{"type": "append"}])
    (session,), warnings = read_noting(tmp_path)
    last = session.requests[-1]
    assert (texts(last.messages), texts(last.compaction.dropped), warnings) == (["S", "c"], ["a", "b"], [])
    assert texts(chained(session)) == list("abcd")


def test_an_attachment_that_cannot_be_read_counts_as_missing(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "abc.md").write_text("Use tabs.")
    attached = {"files": ["a.md"], "file_hashes": {"a.md": "abc"}}
    path = write(tmp_path / "c.jsonl", log(("user", "a", attached), ("assistant", "b")))
    assert "Use tabs." in chained(read_noting(path)[0][0])[0].text
    monkeypatch.setattr(type(path), "read_text", refuse)
    (session,), (warning,) = read_noting(path)
    assert texts(chained(session)) == ["a", "b"] and "1 attachment(s)" in warning
