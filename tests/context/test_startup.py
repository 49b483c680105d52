"""Steps on the system text and on which tools are loaded."""

from dataclasses import replace
from itertools import pairwise

import pytest

from harness.context.condition import CannotBuild
from harness.context.entries import entries_in, files_in
from harness.models.markers import size_bytes
from harness.sessions.model import Preamble, Section
from tests.conversations import shipped
from tests.steps import ISSUE, SYSTEM, TOOLS, built, call, said, session, user


def bodies(preamble, find):
    return [s.text[slice(*part.body)] for s in preamble.sections for part in find(s)]


def offered(requests):
    return [[tool.name for tool in request.preamble.tools] for request in requests]


@pytest.fixture
def first(renderer):
    return lambda **axes: built(renderer, shipped("account-a"), **axes).requests[0].preamble


@pytest.mark.parametrize(
    "layout",
    [
        '<project_instructions path="/{0}.md">\n{1}\n</project_instructions>',
        "## /{0}.md\n\n{1}",
        "Contents of /{0}.md:\n\n{1}",
    ],
)
def test_each_file_is_capped_on_its_own_and_named(renderer, layout):
    text = "\n\n".join((layout.format("long", "A rule.\n" * 200), layout.format("short", "Be brief.")))
    made = session(
        user("Go."), preamble=Preamble((SYSTEM, Section("files", "instruction_files", text)), TOOLS)
    )
    long, short = bodies(built(renderer, made, file_cap_tokens=50).requests[0].preamble, files_in)
    assert long.endswith("[Cut. The whole is in /long.md]") and renderer.text_tokens(long) <= 50
    assert short == "Be brief."


def test_a_cap_on_entries_keeps_their_markup(first):
    capped = first(entry_cap_bytes=120)
    assert max(map(size_bytes, bodies(capped, entries_in))) <= 120
    assert capped.system_text.count("</skill>") == first().system_text.count("</skill>") > 5
    assert "whole is in /home/dev/.agents/skills/review-change/SKILL.md]</description>" in capped.system_text


def test_the_budget_drops_what_matches_the_request_least(first, renderer):
    within = first(entry_budget_tokens=500)
    assert 0 < sum(renderer.text_tokens(e.text) for s in within.sections for e in entries_in(s)) <= 500
    assert "review-change" in within.system_text and "untangle-merge" not in within.system_text


def test_modes_tighten_and_the_worst_case_binds_every_cap(first, renderer):
    sizes = [
        renderer.preamble_tokens(first(window_tokens=8192, preamble_mode=mode))
        for mode in ("recorded", "normal", "compact", "strict")
    ]
    assert all(before > after for before, after in pairwise(sizes))
    worst = bodies(first(entry_cap_bytes=2000, preamble_case="worst"), entries_in)
    assert all(1600 < size_bytes(body) <= 2000 for body in worst) and len(worst) > 10
    with pytest.raises(CannotBuild, match="no worst case"):
        first(preamble_case="worst")


def test_a_part_of_a_file_is_loaded_when_asked_about_and_then_kept(renderer):
    made = session(user("Hello."), said("Hi."), user("Add a test."), said("Added."), user("Thanks."),
                   preamble=shipped("account-a").requests[0].preamble)  # fmt: skip
    texts = [r.preamble.system_text for r in built(renderer, made, instruction_files="on_demand").requests]
    assert ["takes under a second" in text for text in texts] == [False, True, True]
    assert "[Testing: read it in /home/dev/stockroom/AGENTS.md]" in texts[0]


def test_what_changes_goes_last_or_after_the_history(renderer):
    def preamble(n):
        clock = Section("system", "system_prompt", f"Current time: 09:0{n}\nBe careful.")
        return Preamble(
            (clock, Section("tree", "extensions", f"{n} files"), Section("a", "skills", "Skills")), TOOLS
        )

    made = session(user("Go."), call("read", "ok"), call("read", "fine"))
    made = replace(
        made, requests=tuple(replace(r, preamble=preamble(n)) for n, r in enumerate(made.requests))
    )
    moved = built(renderer, made, section_order="changing_last").requests
    assert moved[0].preamble.system_text == "Be careful.\n\n0 files\n\nSkills\n\nCurrent time: 09:00"
    assert moved[2].preamble.system_text == "Be careful.\n\nSkills\n\n2 files\n\nCurrent time: 09:02"
    appended = built(renderer, made, section_order="appended").requests
    assert appended[2].preamble is appended[0].preamble and appended[2].messages[:3] == appended[1].messages
    assert appended[2].messages[-1].text == "fine\n\n[System update]\nCurrent time: 09:02\n2 files"


def test_a_status_section_goes_last_before_it_has_changed(renderer):
    sections = Section("git_status", "extensions", "Clean."), Section("a", "skills", "Skills")
    made = session(user("Go."), preamble=Preamble(sections, TOOLS))
    (request,) = built(renderer, made, section_order="changing_last").requests
    assert request.preamble.system_text == "Skills\n\nClean."


def test_lazy_loads_by_intent_and_a_missed_tool_from_the_next_request(renderer):
    made = session(user("Explain this."), call(ISSUE, "ok"), said("So."), user("Fix that."))
    assert offered(built(renderer, made, tool_loading="lazy").requests) == [
        ["read", "bash"], ["read", "bash", ISSUE], ["read", "bash", ISSUE, "edit"],
    ]  # fmt: skip


def test_phases_follow_the_turn(renderer):
    made = session(user("Why is it slow?"), call("read", "x"), call("edit", "ok"), call("bash", "ok"))
    plan, execute, *_ = names = offered(built(renderer, made, tool_loading="phase").requests)
    assert (plan, execute) == (["read", "bash", ISSUE], ["read", "bash", "edit"]) and len(names) == 4


def test_a_smaller_tool_count_is_an_upper_bound(renderer):
    assert built(renderer, shipped("account-a"), tool_count=10).upper_bound
    assert not built(renderer, shipped("fix-bug"), tool_count=4).upper_bound
