"""Against files that real agents wrote."""

import json
from collections import Counter

import pytest

from harness.sessions.reading import read_preamble, read_sessions
from tests.sessions.builders import (
    assert_calls_are_answered,
    calls,
    chained,
    exported,
    read_noting,
    requests,
    texts,
)


def sent(folder):
    return [json.loads(line) for line in (folder / "requests.jsonl").read_bytes().splitlines()]


def replied(sessions):
    return Counter(
        call.name for request in requests(sessions) if request.reply for call in request.reply.calls
    )


@pytest.fixture
def expected(samples):
    return json.loads((samples / "expected.json").read_text())


@pytest.mark.parametrize("name", ["pi-short", "pi-compacted"])
def test_export_rebuilds_what_pi_sent(samples, name):
    folder = samples / "paired" / name
    ordinary = [{key: body[key] for key in ("messages", "tools")} for body in sent(folder) if "tools" in body]
    # As text, because the order of keys changes the tokens.
    assert json.dumps(exported(read_sessions([folder / "session.jsonl"]))) == json.dumps(ordinary)


@pytest.mark.parametrize("name", ["pi-short", "pi-compacted", "opencode-compacted", "gptme-native"])
def test_a_log_is_one_session_and_exports_unchanged(samples, name):
    sessions = read_sessions([samples / "paired" / name / "requests.jsonl"])
    assert len(sessions) == 1
    assert exported(sessions) == sent(samples / "paired" / name)


def test_a_compacted_log_reads_like_its_session(samples):
    def outline(request):
        compaction = request.compaction and (request.compaction.summary, texts(request.compaction.dropped))
        sections = [(part.name, part.category, part.text) for part in request.preamble.sections]
        return texts(request.added), compaction, sections

    log, session = read_sessions([samples / "paired" / "pi-compacted"])
    assert len(log.requests) == 15
    assert sum(bool(request.compaction) for request in log.requests) == 2
    assert list(map(outline, log.requests)) == list(map(outline, session.requests))
    assert texts(chained(log)) == texts(chained(session))[:-1]


@pytest.mark.parametrize(
    "name", ["v1-before-compaction", "v3-agentsview", "v3-branched", "v3-image", "v3-letta-tool-calls"]
)
def test_pi_counts(samples, expected, name):
    sessions = read_sessions([samples / "pi" / f"{name}.jsonl"])
    counts, active = expected[f"pi/{name}.jsonl"], sessions[0]
    failed = counts["calls_in_failed_replies"]
    assert replied(sessions).total() == counts["all"]["total"] - failed
    assert replied([active]).total() == counts["active_branch"]["total"] - failed
    assert sum(bool(request.compaction) for request in active.requests) == counts["compactions"]
    assert active.skipped_lines == counts["unparseable_lines"]
    for request in active.requests:
        assert_calls_are_answered(request.messages)


def test_every_count_of_calls(samples, expected):
    wanted, found = {}, {}
    for name, counts in expected.items():
        if "all" in counts:
            # A sub-agent's calls, and those in a log's last response, were made too.
            every = counts.get("all_with_subagent_files") or counts.get("all_with_response") or counts["all"]
            wanted[name], found[name] = every["by_tool"], calls(read_sessions([samples / name]))
    assert len(wanted) > 30
    assert found == wanted


def test_claude_code_branches(samples, expected):
    for name, counts in expected.items():
        if name.startswith("claude-code/"):
            active = read_sessions([samples / name])[0]
            assert active.tool_calls == counts["active_branch"]["by_tool"]
            assert sum(bool(request.compaction) for request in active.requests) == counts["compactions"]
            last = active.requests[-1]
            assert_calls_are_answered(last.messages)
            in_context = [
                call.name for message in (*last.messages, last.reply) if message for call in message.calls
            ]
            assert Counter(in_context) == counts["final_context"]["by_tool"]


@pytest.mark.parametrize("name", ["export.json", "opencode.db"])
def test_export_rebuilds_what_opencode_sent(samples, name):
    folder = samples / "paired" / "opencode-compacted"
    ordinary = [{key: body[key] for key in ("messages", "tools")} for body in sent(folder) if "tools" in body]
    alone = exported(read_sessions([folder / name]))
    assert json.dumps([b["messages"][1:] for b in alone]) == json.dumps([b["messages"][1:] for b in ordinary])
    assert exported(read_sessions([folder / name], read_preamble(folder / "requests.jsonl"))) == ordinary


def test_an_opencode_export_and_its_database_are_one_session(samples):
    folder = samples / "paired" / "opencode-compacted"
    assert len(read_sessions([folder / "export.json", folder / "opencode.db"])) == 1


def test_export_rebuilds_what_gptme_sent(samples):
    folder = samples / "paired" / "gptme-native"
    ordinary = [body["messages"] for body in sent(folder) if "tools" in body]
    for preamble in (None, read_preamble(folder / "requests.jsonl")):
        assert [
            b["messages"] for b in exported(read_sessions([folder / "conversation.jsonl"], preamble))
        ] == ordinary


def test_export_rebuilds_what_codex_sent(samples):
    def strings(value):
        if isinstance(value, str):
            return [value] if value else []
        keys = (
            "reasoning_content",
            "content",
            "text",
            "tool_calls",
            "function",
            "name",
            "arguments",
            "output",
        )
        return [
            s
            for part in (map(value.get, keys) if isinstance(value, dict) else value or ())
            for s in strings(part)
        ]

    folder = samples / "paired" / "codex-compacted"
    ordinary = [body for body in sent(folder) if body.get("tools")]
    rebuilt = exported(read_sessions([folder / "rollout.jsonl"]))
    assert [strings(b["messages"][1:]) for b in rebuilt] == [strings(b["input"][1:]) for b in ordinary]
    (log,) = read_sessions([folder / "requests.jsonl"])
    converted = [body["messages"][1:] for body in exported([log]) if "tools" in body]
    assert [body["messages"][1:] for body in rebuilt] == converted
    assert log.tool_calls == {"exec_command": 8}


@pytest.mark.parametrize("name", ["pi-0.84.2", "opencode-1.18.21"])
def test_captured_preambles(samples, expected, name):
    path = samples / "request-captures" / f"{name}.jsonl"
    preamble = read_preamble(path)
    body = json.loads(path.read_bytes().splitlines()[-1])["request"]["body"]
    assert preamble.system_text == body["input"][0]["content"]
    assert (
        len(preamble.tools) == expected[f"request-captures/{name}.jsonl"]["tool_definitions_per_record"][-1]
    )


@pytest.mark.parametrize("name", ["anthropic-messages", "atif", "claude-code", "codex", "gptme", "opencode"])
def test_a_folder_of_each_agent_is_read_whole(samples, name):
    sessions, warnings = read_noting(samples / name)
    assert not [warning for warning in warnings if warning.startswith("Passed over")]
    for request in requests(sessions):
        assert_calls_are_answered(request.messages)
