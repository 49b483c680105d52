from dataclasses import replace

import pytest

from harness.context.compaction import Rule, summary_request
from harness.context.condition import Condition
from harness.context.eviction import GAP
from harness.context.extracts import HEADER
from tests.conversations import shipped
from tests.steps import built, call, results, said, session, size, user

RULES = ["compact", "fifo", "priority", "retrieve", "restart", "fresh"]


def output(word, lines=40):
    return "\n".join(f"{word} {n}" for n in range(lines))


def text_of(request):
    return "\n".join(message.text for message in request.messages)


@pytest.mark.parametrize(
    ("agent", "threshold_tokens"),
    [("pi", 114_688), ("claude_code", 98_072), ("codex", 117_964), ("opencode", 99_072), ("gptme", 117_964)],
)
def test_each_agents_threshold(agent, threshold_tokens):
    condition = Condition(history="compact", compact_rule=agent)
    assert Rule.of(condition, 131_072).threshold_tokens == threshold_tokens
    assert Rule.of(condition, 8192).threshold_tokens == pytest.approx(threshold_tokens / 16, abs=1)


@pytest.mark.parametrize("history", RULES)
def test_results_larger_than_the_window_are_cut_and_every_request_fits(renderer, history):
    long = replace(shipped("investigate"), requests=shipped("investigate").requests[:24])
    for request, recorded in zip(
        built(renderer, long, 4096, history=history).requests, long.requests, strict=True
    ):
        assert size(renderer, request) <= 4096 - 512
        assert request.messages[-1].text[:20] == recorded.messages[-1].text[:20]
        if request.compaction:
            assert size(renderer, summary_request(request.compaction)) < 4096


def test_fifo_drops_no_more_than_it_must(renderer):
    made = session(user("Old task."), call("read", output("pear")), said("Read."), user("New task."))
    whole_tokens = size(renderer, made.requests[-1])
    last = built(renderer, made, whole_tokens - 1, history="fifo", reserve_tokens=0).requests[-1]
    assert last.messages == (GAP, *made.requests[-1].messages[3:])


def test_priority_evicts_by_weight(renderer):
    made = session(
        user(output("goal")),
        call("read", output("pear"), reasoning="Hm."),
        said(output("fig", 20)),
        user("Next."),
    )
    window_tokens = size(renderer, made.requests[-1]) - 50

    def last(**weights):
        return built(renderer, made, window_tokens, history="priority", reserve_tokens=0, **weights).requests[
            -1
        ]

    assert "goal 9" in text_of(last()) and results(last()) == ["[Dropped to fit the window.]"]
    assert not any(message.reasoning for message in last().messages)
    assert "goal 9" not in text_of(last(user_weight=0.1)) and "pear 9" in text_of(last(user_weight=0.1))


@pytest.mark.parametrize("history", ["compact", "restart"])
def test_summaries_are_extractive_and_carry_the_goal_through_many_rounds(renderer, history):
    requests = built(renderer, shipped("refactor"), 4096, history=history).requests
    written = [request.compaction for request in requests if request.compaction]
    assert len(written) > 3 and all(renderer.text_tokens(w.summary) <= 256 for w in written)
    assert all(w.summary.startswith(HEADER) and "has the same loop three times" in w.summary for w in written)


def test_a_progress_note_is_asked_for_in_the_session(renderer):
    requests = built(renderer, shipped("add-feature"), 4096, history="restart").requests
    at = next(at for at, request in enumerate(requests) if request.compaction)
    asked = summary_request(requests[at].compaction)
    assert asked.preamble is requests[at].preamble and asked.messages[:-1] == requests[at - 1].messages


def test_codex_keeps_the_users_messages_and_claude_code_only_the_request(renderer):
    def users(agent):
        requests = built(
            renderer, shipped("add-feature"), 4096, history="compact", compact_rule=agent
        ).requests
        return sum(m.role == "user" for m in next(r for r in requests if r.compaction).messages[1:])

    assert users("claude_code") == 1 < users("codex")


def test_a_follow_up_does_not_start_a_fresh_session(renderer):
    made = session(user("Find the bug."), said("Shall I fix it?"), user("Yes, and add a test too."),
                   said("Fixed."), user("Write the release notes."))  # fmt: skip
    assert [len(r.messages) for r in built(renderer, made, history="fresh").requests] == [1, 3, 1]


def test_retrieval_brings_back_what_matches_and_is_charged_once_for_each_text(renderer):
    reads = [call("read", f"{word} " * 9) for word in ("pear", "walnut", "plum")]
    done = built(renderer, session(user("Look."), *reads, said("Seen."), user("walnut price")),
                 history="retrieve", retrieved_exchanges=1)  # fmt: skip
    assert [m.text for m in done.requests[-1].messages] == [
        GAP.text,
        "",
        "walnut " * 9,
        "Seen.",
        "walnut price",
    ]
    assert (done.embedding_seconds, done.embedding_bytes) == (2 + 5 * 0.5, 1000 + 5 * 256)
