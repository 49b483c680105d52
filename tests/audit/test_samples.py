import json

import pytest

from harness.audit.as_json import json_chunks
from harness.audit.display.report import report
from tests.audit.making import audit_of


@pytest.mark.parametrize("name", ["pi/v3-branched.jsonl", "pi/v3-agentsview.jsonl"])
def test_calls_on_every_branch_and_lost_lines_are_counted(samples, name):
    expected = json.loads((samples / "expected.json").read_text())[name]
    found = json.loads("".join(json_chunks(audit_of(samples / name))))
    assert found["tool_calls"] == expected["all"]["by_tool"]
    assert found["skipped_lines"] == expected["unparseable_lines"]


def test_a_session_and_its_logged_requests_give_the_same_findings(samples):
    template = samples / "templates" / "Qwen3.6.jinja"
    pair = samples / "paired" / "pi-compacted"
    session, logged = (
        audit_of(pair / name, chat_template=template) for name in ("session.jsonl", "requests.jsonl")
    )
    assert session.preamble.categories == logged.preamble.categories
    causes = [[(cause.cause, cause.breaks) for cause in audit.cache.causes] for audit in (session, logged)]
    assert causes[0] == causes[1] == [("template_dropped_reasoning", 3), ("compaction", 2)]
    assert max(map(len, report(logged).splitlines())) <= 100


@pytest.mark.parametrize("name", ["pi-compacted", "codex-compacted", "opencode-compacted", "gptme-native"])
def test_a_session_beside_its_log_counts_once_with_the_whole_preamble(samples, name):
    pair = samples / "paired" / name
    both, logged = audit_of(pair), audit_of(pair / "requests.jsonl")
    assert [len(s.prompt_tokens) for s in both.sessions] == [len(s.prompt_tokens) for s in logged.sessions]
    assert (both.tool_calls, both.preamble.categories) == (logged.tool_calls, logged.preamble.categories)
    assert any("second copies" in note for note in both.notes)


def test_another_agent_is_advised_on_its_reserve_only_when_it_is_given(samples):
    path = samples / "claude-code" / "v2.1.39-long-compacted.jsonl"
    for reserve_tokens in (None, 30_000):
        cuts = audit_of(path, reserve_tokens=reserve_tokens).cuts
        assert ("smaller-reserve" in [cut.name for cut in cuts]) == bool(reserve_tokens)


def test_what_codex_moves_on_compacting_still_counts_at_rest(samples):
    audit = audit_of(samples / "paired" / "codex-compacted" / "requests.jsonl")
    assert audit.preamble.categories.keys() >= {"skills", "instruction_files"}
    assert [cause.cause for cause in audit.cache.causes] == ["compaction"]


def test_a_codex_session_shows_its_compaction_and_what_it_records_of_its_preamble(samples):
    pair = samples / "paired" / "codex-compacted"
    session, logged = (audit_of(pair / name) for name in ("rollout.jsonl", "requests.jsonl"))
    assert [(found.request, found.cause) for found in session.cache.breaks] == [(5, "compaction")]
    assert session.results.user_tokens == logged.results.user_tokens
    for category in ("skills", "instruction_files"):
        assert session.preamble.categories[category] == logged.preamble.categories[category]
