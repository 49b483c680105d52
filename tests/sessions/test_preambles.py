import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UserError
from harness.sessions.model import Preamble, ToolCall
from harness.sessions.reading import read_preamble, read_sessions
from harness.sessions.sections import split_prompt
from harness.sessions.stand_in import inferred_tools
from tests.sessions.builders import (
    FIXTURES,
    READ,
    assistant,
    body,
    exported,
    pi,
    pi_reply,
    read,
    result,
    user,
    write,
)

FLAT = [
    ("system_prompt", "You help."),
    ("system_prompt", "Available tools:\n- read"),
    ("system_prompt", "Pi documentation is at docs/"),
    ("instruction_files", "Answer in French."),
    ("instruction_files", "# Project Context\n\n## /app/AGENTS.md\n\nGuidelines:\n- none\n"),
    ("skills", "The following skills provide help.\n\n<available_skills>\n</available_skills>"),
    ("system_prompt", "Current date: today\nCurrent working directory: /app"),
]
TAGGED = [
    ("system_prompt", "You help.\n\n<tone>\nDry.\n</tone>"),
    ("instruction_files", "<project_context>\nOne.\n\n<skills>\nquoted\n</skills>\n</project_context>"),
    ("system_prompt", "<cwd>\n/app\n</cwd>"),
    ("extensions", "<todo>\nShip.\n</todo>"),
]


@pytest.fixture
def captured(tmp_path):
    return read_preamble(write(tmp_path / "captured.json", [body(user("hi"), system="Captured.")]))


@pytest.mark.parametrize("parts", [FLAT, TAGGED])
def test_a_prompt_is_split_into_categories(parts):
    sections = split_prompt("\n\n".join(text for _, text in parts))
    assert [(part.category, part.text.strip()) for part in sections] == [(c, t.strip()) for c, t in parts]


@given(st.lists(st.sampled_from(["\n", "\n\n", "x", *(text for _, text in FLAT + TAGGED)])).map("".join))
def test_splitting_loses_nothing(text):
    assert "\n\n".join(section.text for section in split_prompt(text)) == text


def test_a_stand_in_is_sized_from_usage_and_stays_marked_through_export(tmp_path):
    usage = {"input": 100, "cacheRead": 2000, "cacheWrite": 10}
    sessions = read(tmp_path, pi(user("x" * 40), pi_reply("b", "c", usage=usage)))
    bodies = exported(sessions)
    assert bodies[0]["metadata"] == {"preamble": "inferred", "estimated_preamble_tokens": "2100"}
    for (session,) in (sessions, read(tmp_path, bodies)):
        preamble = session.requests[0].preamble
        assert (preamble.inferred, preamble.estimated_tokens) == (True, 2100)
        assert [tool.name for tool in preamble.tools] == ["read"]


@pytest.mark.parametrize("usage", [None, {"input": 0}, {"input": 3}])
def test_without_usable_usage_the_size_is_unknown(tmp_path, usage):
    preamble = read(tmp_path, pi(user("x" * 40), pi_reply("b", usage=usage)))[0].requests[0].preamble
    assert (preamble.inferred, preamble.estimated_tokens) == (True, None)


def test_schemas_come_from_calls_without_their_values():
    calls = [{"path": "secret", "edits": [{"line": 1}]}, {"path": "b", "force": True}]
    (tool,) = inferred_tools(ToolCall("", "edit", arguments) for arguments in calls)
    edit = {"type": "object", "properties": {"line": {"type": "number"}}, "required": ["line"]}
    edits = {"type": "array", "items": edit}
    assert tool.parameters == {
        "type": "object",
        "properties": {"path": {"type": "string"}, "edits": edits, "force": {"type": "boolean"}},
        "required": ["path"],
    }


def test_recorded_system_text_is_kept_and_only_calls_need_a_stand_in(tmp_path, captured):
    talk = [{"role": "system", "content": "Mine."}, user("a"), assistant("b")]
    work = [*talk, user("c"), assistant("d", "1"), result("1", "e")]
    for records, supplied, inferred in ((talk, None, False), (work, None, True), (work, captured, False)):
        preamble = read(tmp_path, records, supplied)[0].requests[0].preamble
        assert (preamble.system_text, preamble.inferred) == ("Mine.", inferred)
        assert len(preamble.tools) == (records is work)


def test_a_given_preamble_fills_only_what_was_not_recorded(tmp_path, captured):
    system = {"role": "system", "sections": {"preamble": "Recorded."}, "toolsAdded": []}
    records = pi(user("a"), pi_reply("b"), system, user("c"), pi_reply("d"))
    old, new = (request.preamble for request in read(tmp_path, records, captured)[0].requests)
    assert old is captured
    assert (new.system_text, new.tools) == ("Recorded.", ())
    bare = {"model": "m", "messages": [user("a")]}
    assert exported(read(tmp_path, [bare], captured)) == [bare]


def test_a_responses_capture_gives_the_request_with_tools(tmp_path):
    title = {"input": [{"role": "developer", "content": "Write a title."}]}
    tools = [{"type": "web_search"}, {"type": "namespace", "name": "files", "tools": [READ]}]
    rules = {"role": "developer", "content": [{"type": "input_text", "text": "Two."}]}
    turn = {"instructions": "One.", "input": [rules, user("hi")], "tools": tools}
    preamble = read_preamble(write(tmp_path / "c.jsonl", [{"request": {"body": b}} for b in (title, turn)]))
    assert preamble.system_text == "One.\n\nTwo."
    assert [tool.name for tool in preamble.tools] == ["read"]


def test_a_session_without_a_preamble_cannot_supply_one(tmp_path):
    with pytest.raises(UserError, match="holds no system prompt or tools"):
        read_preamble(write(tmp_path / "old.jsonl", pi(user("a"), pi_reply("b"))))


@pytest.mark.parametrize(
    ("name", "categories"),
    [
        ("anthropic.json", ["system_prompt", "instruction_files"]),
        ("responses.json", ["system_prompt", "skills", "instruction_files"]),
    ],
)
def test_a_capture_of_any_api_gives_its_injected_instructions_too(name, categories):
    preamble = read_preamble(FIXTURES / name)
    assert [part.category for part in preamble.sections] == categories
    assert [tool.category for tool in preamble.tools] == ["builtin_tools", "mcp_tools"]


def test_a_capture_completes_a_partial_preamble():
    def preamble_of(name, given):
        return read_sessions([FIXTURES / name], read_preamble(FIXTURES / given))[0].requests[0].preamble

    claude, codex = (
        preamble_of("claude-code.jsonl", "anthropic.json"),
        preamble_of("codex.jsonl", "responses.json"),
    )
    assert [part.category for part in claude.sections] == ["system_prompt", "instruction_files", "skills"]
    assert (len(codex.sections), len(codex.tools), claude.inferred, codex.inferred) == (3, 2, False, False)
    with pytest.raises(UserError, match="only part of its preamble"):
        read_preamble(FIXTURES / "codex.jsonl")


OPENCODE = ["You are opencode.", "Instructions from: /app/AGENTS.md\nUse tabs.", "<available_skills>\nx"]


def test_a_section_can_start_on_any_line():
    assert [(part.category, part.text) for part in split_prompt("\n".join(OPENCODE))] == list(
        zip(["system_prompt", "instruction_files", "skills"], OPENCODE, strict=True)
    )


@given(st.lists(st.sampled_from(["\n", "\n\n", " ", *OPENCODE])).map("".join))
def test_splitting_at_markers_loses_nothing(text):
    assert Preamble(split_prompt(OPENCODE[0] + text), ()).system_text == OPENCODE[0] + text
