"""Against files that real agents wrote."""

import json
from collections import Counter

import pytest

from harness.errors import UserError
from harness.sessions.reading import read_preamble, read_sessions
from tests.sessions.builders import assert_calls_are_answered, chained, exported, texts


def sent(folder):
    return [json.loads(line) for line in (folder / "requests.jsonl").read_bytes().splitlines()]


def calls(sessions):
    replies = [request.reply for session in sessions for request in session.requests if request.reply]
    return Counter(call.name for reply in replies for call in reply.calls)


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
    assert calls(sessions).total() == counts["all"]["total"] - failed
    assert calls([active]).total() == counts["active_branch"]["total"] - failed
    assert sum(bool(request.compaction) for request in active.requests) == counts["compactions"]
    assert active.skipped_lines == counts["unparseable_lines"]
    for request in active.requests:
        assert_calls_are_answered(request.messages)


def test_a_completion_log_includes_its_response(samples, expected):
    name = "openai-chat/openhands-completion-log.json"
    assert calls(read_sessions([samples / name])) == expected[name]["all_with_response"]["by_tool"]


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
def test_no_file_of_another_agent_is_misread(samples, name):
    with pytest.raises(UserError, match="not supported"):
        read_sessions([samples / name])
