"""What holds for every combination of steps."""

import json
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.context.compaction import Rule, summary_request
from harness.context.condition import Condition
from harness.sessions.model import Compaction, Message, Preamble, Section, ToolCall
from harness.sessions.pi_messages import summary_message
from harness.sessions.tasks import shipped_tasks
from tests.conversations import session_of
from tests.sessions.builders import assert_calls_are_answered
from tests.steps import ISSUE, STEPS, SYSTEM, TOOLS, built, size

FILE = "## /AGENTS.md\n\n# Shop\nBe brief.\n## Tests\n{0}\n## Issues\n{0}"
SECTIONS = (SYSTEM, Section("project_context", "instruction_files", FILE.format("Always run them all. " * 4)))
RESULTS = [
    "",
    "ok",
    "DEBUG tick\nwarning: slow 😀\n" * 30,
    "\n".join(f"line {n} of the file" for n in range(300)),
    "\n".join(f"line {n + (n == 9)} of the file" for n in range(300)),
    json.dumps([{"id": n, "title": "A bug", "url": "https://example.com", "votes": 3} for n in range(9)]),
]
CALLS = [
    ("read", {"path": "a.log"}),
    ("bash", {"command": "gh run watch"}),
    ("edit", {}),
    (ISSUE, {"number": 1}),
]
WORDS = st.sampled_from(
    ["", "Yes.", "Fix the tests for issue 1 now.", "Where is the shop's stock kept? " * 25]
)
CHOICES = {
    "tool_loading": ["lazy", "phase", "top_k"],
    "tool_surface": ["shell", "script"],
    "retries": ["dropped", "never_made"],
    "watched_status": ["last_line"],
    "log_noise": ["filtered"],
    "result_items": [2],
    "result_fields": [2],
    "read_lines": [200],
    "repeat_results": ["changes"],
    "result_cap_tokens": [1, 40, 900],
    "used_results": ["note"],
    "compact_rule": ["claude_code", "codex", "opencode", "gptme"],
    "tool_weight": [0.1, 1.0],
    "reserve_tokens": [0, 300],
    "preamble_mode": ["strict"],
    "file_cap_tokens": [30],
    "entry_cap_bytes": [50],
    "instruction_files": ["on_demand"],
    "section_order": ["changing_last", "appended"],
    "cache": ["timestamp"],
}
HISTORIES = ["recorded", "compact", "fifo", "priority", "retrieve", "restart", "fresh"]
conditions = st.fixed_dictionaries(
    {"history": st.sampled_from(HISTORIES), "top_k_tools": st.just(2), "retrieved_exchanges": st.just(2)},
    optional={axis: st.sampled_from(values) for axis, values in CHOICES.items()},
)
windows = st.sampled_from([700, 1200, 4000])


@st.composite
def sessions(draw):
    """With loops, retries, parallel calls, interruptions, a changing preamble and a recorded compaction."""
    messages = [Message("user", draw(WORDS))]
    for _ in range(draw(st.integers(1, 7))):
        wanted, failed = draw(st.lists(st.sampled_from(CALLS), max_size=2)), draw(st.booleans())
        for _ in range(draw(st.integers(1, 3)) if wanted else 1):
            calls = tuple(ToolCall(f"call_{n}", *call) for n, call in enumerate(wanted))
            messages.append(Message("assistant", draw(WORDS), draw(WORDS), calls))
            messages += [
                Message("tool", draw(st.sampled_from(RESULTS)), call_id=c.id, failed=failed) for c in calls
            ]
        roles = draw(st.lists(st.sampled_from(["user", "system"]), min_size=not wanted, max_size=2))
        messages += [Message(role, draw(WORDS)) for role in roles]
    session = session_of(messages, Preamble(SECTIONS, TOOLS))
    requests, at = list(session.requests), draw(st.integers(2, 12))
    if at < len(requests):
        cut, summary = len(requests[at - 1].messages), summary_message("So far so good.")
        later = Preamble((*SECTIONS, Section("status", "extensions", "2 files changed")), TOOLS)
        requests[at:] = [
            replace(r, preamble=later, messages=(summary, *r.messages[cut:])) for r in requests[at:]
        ]
        requests[at] = replace(requests[at], compaction=Compaction("So far so good.", tuple(messages[:cut])))
    return replace(session, requests=tuple(requests))


def assert_valid(messages):
    assert messages[0].role == "user"
    assert_calls_are_answered(messages)


def as_sent(renderer, request):
    asked = [request, *([summary_request(request.compaction)] if request.compaction else [])]
    return request.position, [renderer.template.render(r.preamble, r.messages) for r in asked]


@settings(max_examples=150)
@given(sessions(), conditions, windows)
def test_histories_are_valid_and_within_the_window(renderer, session, axes, window_tokens):
    requests = built(renderer, session, window_tokens, **axes).requests
    rule = Rule.of(Condition(**axes), window_tokens)
    assert [r.position for r in requests] == sorted({r.position for r in requests})
    for request in requests:
        assert_valid(request.messages)
        assert SYSTEM.text in request.preamble.system_text
        if "tool_surface" in axes:
            assert all(c.name != ISSUE for m in (*request.messages, request.reply) for c in m.calls)
        if axes["history"] == "recorded":
            continue
        past = (m for r in requests if r.position <= request.position for m in r.added)
        asked = [m for m in past if m.role == "user"][-1]
        assert asked in request.messages
        if size(renderer, replace(request, messages=(asked,))) <= rule.threshold_tokens:
            assert size(renderer, request) <= rule.threshold_tokens


@settings(max_examples=100)
@given(sessions(), conditions, windows, st.integers(0, 20))
def test_only_an_upper_bound_depends_on_replies_or_later_turns(renderer, session, axes, window_tokens, at):
    whole = built(renderer, session, window_tokens, **axes)
    if whole.upper_bound:
        assert axes.get("retries") == "never_made" or axes.get("tool_surface") == "script"
        return
    *earlier, last = session.requests[: at + 1]
    so_far = replace(session, requests=(*earlier, replace(last, reply=None)))
    known = built(renderer, so_far, window_tokens, **axes).requests
    assert [as_sent(renderer, r) for r in known] == [as_sent(renderer, r) for r in whole.requests[: at + 1]]


def test_no_state_passes_between_the_shipped_tasks(renderer):
    tasks = replace(shipped_tasks(), requests=shipped_tasks().requests[::12])
    backwards = replace(tasks, requests=tasks.requests[::-1])
    for name, axes in STEPS.items():
        one, other = (
            [as_sent(renderer, r)[1] for r in built(renderer, s, 2048, **axes | {"cache": "fresh"}).requests]
            for s in (tasks, backwards)
        )
        assert one == other[::-1], name
