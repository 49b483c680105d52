from collections import Counter
from typing import get_args

import pytest

from harness.context.builder import ContextBuilder
from harness.context.condition import CannotBuild, Condition
from harness.sessions.tasks import shipped_tasks
from harness.tools.reading import catalogue
from harness.tools.twins import TwinKind
from tests.conversations import TEMPLATES, renderer_for, shipped, template_id


def builder_for(renderer):
    return ContextBuilder(renderer, 8192, catalogue(), 0)


def built(smol, session, path=None, **axes):
    renderer = renderer_for(smol, path)
    return renderer, builder_for(renderer).requests(session, Condition(**axes))


def names(request):
    return [tool.name for tool in request.preamble.tools]


def calls(request):
    return [call for message in request.messages for call in message.calls]


@pytest.mark.parametrize("path", [None, *TEMPLATES[::4]], ids=template_id)
@pytest.mark.parametrize("kind", get_args(TwinKind))
@pytest.mark.parametrize("name", ["fix-bug", "account-a"])
def test_the_control_has_as_many_tools_and_tokens(smol, name, kind, path):
    renderer = renderer_for(smol, path)
    builder, session = builder_for(renderer), shipped(name)
    alone = session.requests[0].preamble
    beside, control = (
        builder.first_preamble(
            session, Condition(duplicate_tools=3, twin_kind=kind, twin_placement=placement)
        )
        for placement in ("beside", "control")
    )
    added_tokens = renderer.preamble_tokens(beside) - renderer.preamble_tokens(alone)
    assert len(control.tools) == len(beside.tools) == len(alone.tools) + 3
    assert not any(tool.twin_of or tool.near_miss_of for tool in control.tools)
    assert (
        abs(renderer.preamble_tokens(control) - renderer.preamble_tokens(beside)) <= 3 + 0.02 * added_tokens
    )


def test_history_names_each_twin_equally_with_its_own_parameters(smol):
    _, requests = built(smol, shipped("add-feature"), duplicate_tools=4, twin_kind="renamed_parameters")
    for request in requests:
        tools, used = {t.name: t for t in request.preamble.tools}, Counter(c.name for c in calls(request))
        assert all(abs(used[t.name] - used[t.twin_of]) <= 1 for t in tools.values() if t.twin_of)
        assert all(tools[call.name].accepts(call.arguments) for call in calls(request))
    assert used["read_file"] and used["read"]
    # Otherwise the cache would seem to break on every request.
    assert all(a.reply in b.messages for a, b in zip(requests, requests[1:], strict=False))  # noqa: RUF007


def test_replaced_tools_are_named_nowhere(smol):
    _, requests = built(smol, shipped("fix-bug"), duplicate_tools=4, twin_placement="replace")
    last = requests[-1]
    assert names(last) == ["read_file", "run_command", "edit_file", "write_file"]
    assert {call.name for call in calls(last)} <= set(names(last))
    assert "- read_file: look at a file" in last.preamble.system_text
    assert "- read:" not in last.preamble.system_text


def test_a_users_own_twins_can_be_removed_kept_or_put_in_place(smol):
    session = shipped("account-a")
    offered = {
        value: built(smol, session, own_twins=value)[1][-1]
        for value in ("removed", "beside", "replace", "control")
    }
    twins = set(names(offered["beside"])) - set(names(offered["removed"]))
    assert (
        len(twins) == 5
        and twins <= set(names(offered["replace"]))
        and "read" not in names(offered["replace"])
    )
    assert len(names(offered["control"])) == len(names(offered["beside"]))
    for request in offered.values():
        assert {call.name for call in calls(request)} <= set(names(request))


def test_as_recorded_leaves_a_users_own_twins_and_calls_alone(smol):
    session = shipped("account-a")
    assert built(smol, session)[1][-1].messages == session.requests[-1].messages


@pytest.mark.parametrize(
    "axes",
    [
        {"own_twins": "removed"},
        {"duplicate_tools": 1, "twin_kind": "near_miss", "twin_placement": "replace"},
        {"tool_descriptions": "file"},
    ],
)
def test_what_cannot_be_built_says_so(smol, axes):
    with pytest.raises(CannotBuild):
        built(smol, shipped("fix-bug"), **axes)


@pytest.mark.parametrize("mode", ["shortened", "no_fields"])
def test_shorter_descriptions_save_tokens_and_keep_the_tools(smol, mode):
    renderer, requests = built(smol, shipped_tasks(), tool_descriptions=mode)
    full = shipped_tasks().requests[0]
    assert names(requests[0]) == names(full)
    assert renderer.preamble_tokens(requests[0].preamble) < renderer.preamble_tokens(full.preamble) - 50


@pytest.mark.parametrize("kind", ["relevant", "noisy"])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_fill_reaches_its_share_and_names_no_call(smol, kind, share):
    renderer, requests = built(smol, shipped_tasks(), fill_tokens=int(share * 8192), fill_kind=kind)
    for request, task in list(zip(requests, shipped_tasks().requests, strict=True))[::20]:
        size_tokens = len(renderer.prompt(request.preamble, request.messages).tokens)
        assert size_tokens / 8192 == pytest.approx(share, abs=0.015)
        assert request.messages[2:] == task.messages and calls(request) == calls(task)
    assert len({request.messages[0] for request in requests}) <= 2
