from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.context.compaction import Rule, compacted, summary_request
from harness.context.condition import Condition
from harness.sessions.reading import read_sessions
from tests.conversations import conversations, session_of, shipped
from tests.steps import size


def test_defaults_are_those_of_pi_scaled_down():
    assert Rule.of(Condition(), 8192) is None
    assert Rule.of(Condition(reserve_tokens=1), 262_144).keep_recent_tokens == 20_000
    assert Rule.of(Condition(reserve_tokens=1), 8192).keep_recent_tokens == 1250
    assert Rule.of(Condition(keep_recent_tokens=1), 8192).reserve_tokens == 1024


def test_it_fires_only_above_the_window_less_the_reserve(renderer):
    requests = shipped("fix-bug").requests
    last_tokens = size(renderer, requests[-1])

    def compactions(window_tokens):
        return [bool(r.compaction) for r in compacted(requests, Rule(window_tokens, 500, 300), renderer)]

    assert not any(compactions(last_tokens + 500))
    assert compactions(last_tokens + 499) == [False] * 15 + [True]


def test_recorded_compactions_are_undone_and_size_the_stand_in(renderer, samples):
    requests = read_sessions([samples / "paired" / "pi-compacted" / "session.jsonl"])[0].requests
    undone = list(compacted(requests, Rule(10**6, 1000, 1000), renderer))
    assert not any(request.compaction for request in undone)
    assert undone[-1].messages[0] is requests[0].messages[0]
    recorded = next(r.compaction for r in requests if r.compaction)

    def first_summary_tokens(requests):
        ours = compacted(requests, Rule(12_000, 1000, 1000), renderer)
        return renderer.text_tokens(next(r.compaction.summary for r in ours if r.compaction))

    # Ours comes before any recorded one, so it can only be a tenth of the reserve.
    assert first_summary_tokens(requests) == pytest.approx(100, abs=2)
    earlier = [replace(requests[0], compaction=recorded), *requests[1:]]
    assert first_summary_tokens(earlier) == pytest.approx(renderer.text_tokens(recorded.summary), abs=2)


@given(conversations(), st.integers(200, 500), st.integers(1, 150))
def test_histories_stay_valid_and_end_as_recorded(renderer, messages, threshold_tokens, keep_tokens):
    recorded = session_of(messages).requests
    built = compacted(recorded, Rule(threshold_tokens + 100, 100, keep_tokens), renderer)
    for request, original in zip(built, recorded, strict=True):
        assert request.messages[0].role == "user"
        assert request.messages[-1] is original.messages[-1]
        calls = [call.id for message in request.messages for call in message.calls]
        assert calls == [message.call_id for message in request.messages if message.role == "tool"]


def test_the_summary_request_has_no_tools_and_cuts_long_results(renderer):
    requests = compacted(shipped("investigate").requests[:15], Rule(16_384, 2048, 2500), renderer)
    compaction = next(request.compaction for request in requests if request.compaction)
    request = summary_request(compaction)
    assert request.preamble.tools == () and request.reply.text == compaction.summary
    assert renderer.text_tokens(compaction.summary) == pytest.approx(205, abs=2)
    assert len(request.messages[0].text) < sum(len(message.text) for message in compaction.dropped)
