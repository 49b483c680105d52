import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.context.builder import ContextBuilder
from harness.context.condition import CannotBuild, Condition
from harness.sessions.reading import read_sessions
from harness.tools.reading import catalogue
from tests.conversations import renderer_for, shipped


@pytest.fixture(scope="module")
def renderer(smol):
    return renderer_for(smol)


def build(renderer, session="fix-bug", seed=0, **axes):
    session = shipped(session) if isinstance(session, str) else session
    return ContextBuilder(renderer, 131_072, catalogue(), seed).requests(session, Condition(**axes))


def names(request):
    return [tool.name for tool in request.preamble.tools]


def test_no_axis_leaves_the_recording_alone(renderer):
    for built, recorded in zip(build(renderer), shipped("fix-bug").requests, strict=True):
        assert (built.preamble, built.messages) == (recorded.preamble, recorded.messages)


@settings(max_examples=20)
@given(st.integers(560, 20_000), st.sampled_from(["fresh", "timestamp", "config_edit"]))
def test_the_preamble_is_within_one_percent_of_its_target(renderer, target, cache):
    requests = build(renderer, preamble_tokens=target, cache=cache)
    for request in (requests[0], requests[-1]):
        assert renderer.preamble_tokens(request.preamble) == pytest.approx(target, rel=0.01)
        assert names(request) == ["read", "bash", "edit", "write"]


def test_size_and_count_stay_apart(renderer):
    for count in (4, 20):
        first = build(renderer, preamble_tokens=5000, tool_count=count)[0]
        assert len(names(first)) == count
        assert renderer.preamble_tokens(first.preamble) == pytest.approx(5000, rel=0.01)


def test_trimming_takes_the_system_prompt_last(renderer):
    first = build(renderer, "account-a", preamble_tokens=13_600)[0]
    assert {section.category for section in first.preamble.sections} == {"system_prompt"}


@pytest.mark.parametrize(
    ("axes", "reason"),
    [
        ({"preamble_tokens": 200}, "its 4 tools and the template take"),
        ({"tool_count": 3}, "calls 4 tools"),
        ({"tool_count": 500}, "give more with --tools"),
    ],
)
def test_what_cannot_be_built_says_why(renderer, axes, reason):
    with pytest.raises(CannotBuild, match=reason):
        build(renderer, **axes)


def test_tool_sets_keep_what_is_called_and_nest(renderer):
    session = shipped("account-a")
    smaller = {call.name for request in session.requests for call in request.reply.calls}
    for count in (10, 40, 128):
        offered = names(build(renderer, session, tool_count=count)[0])
        assert len(set(offered)) == count and smaller <= set(offered)
        smaller = set(offered)
    assert names(build(renderer, session, tool_count=40)[0]) == names(session.requests[0])


def test_the_seed_chooses_the_added_tools(renderer):
    first, again, other = (names(build(renderer, tool_count=12, seed=seed)[0]) for seed in (1, 1, 2))
    assert first == again != other


def test_twins_have_new_names_and_the_same_job(renderer):
    tools = build(renderer, duplicate_tools=9)[0].preamble.tools
    by_name = {tool.name: tool for tool in tools}
    assert len(by_name) == 13
    assert all(twin.parameters == by_name[twin.twin_of].parameters for twin in tools[4:])


def test_a_stand_in_is_sized_from_recorded_usage(renderer, samples):
    session = read_sessions([samples / "pi" / "v3-image.jsonl"])[0]
    preamble = build(renderer, session)[0].preamble
    assert preamble.inferred
    assert renderer.preamble_tokens(preamble) == pytest.approx(preamble.estimated_tokens, rel=0.01)
