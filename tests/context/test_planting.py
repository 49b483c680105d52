import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.context.planting import VALUE, asking, plant
from harness.sessions.model import Compaction, Message, Section, ToolCall
from tests.conversations import PREAMBLE, conversations, session_of, shipped

LOG = "\n".join(f"step {n} of 9" for n in range(1, 10))


def calling(*results, paths=None):
    messages = [Message("user", "Look around.")]
    for n, text in enumerate(results):
        call = ToolCall(f"c{n}", "read", {"path": paths[n] if paths else n})
        messages += [Message("assistant", "", calls=(call,)), Message("tool", text, call_id=call.id)]
    return session_of([*messages, Message("assistant", "Done.")], replace(PREAMBLE, sections=()))


def results_of(session):
    return [message.text for message in session.requests[-1].messages if message.role == "tool"]


def text_of(request):
    return "\n".join([request.preamble.system_text, *(message.text for message in request.messages)])


def test_facts_are_seeded_distinct_and_spread_over_kinds_and_turns():
    session = shipped("add-feature")
    planted, probes = plant(session, 24, 0)
    assert probes == plant(session, 24, 0)[1] != plant(session, 24, 1)[1]
    assert len({p.value for p in probes}) == len({p.question for p in probes}) == 24
    assert {p.planted_in for p in probes} == {"goal", "user", "tool_result", "preamble"}
    turns = [p.planted_request for p in probes if p.planted_in == "tool_result"]
    assert min(turns) < len(session.requests) / 4 and max(turns) > 3 * len(session.requests) / 4
    for probe in probes:
        present = [probe.value in text_of(request) for request in planted.requests]
        assert present.index(True) == probe.planted_request
        assert VALUE.fullmatch(probe.value) and not VALUE.search(probe.question)
        assert probe.value not in text_of(session.requests[-1])


def test_a_text_keeps_its_lines_and_gets_facts_at_its_start_middle_and_end():
    (text,) = results_of(plant(calling(LOG), 5, 0)[0])
    assert [n for n, line in enumerate(text.splitlines()) if VALUE.search(line)] == [0, 4, 8]
    assert all(map(str.startswith, text.splitlines(), LOG.splitlines()))


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_json_gains_fields_and_keeps_its_layout(layout):
    records = [{"id": n, "note": 'a "b": {c}'} for n in range(5)]
    (text,) = results_of(plant(calling(json.dumps(records, **layout)), 5, 0)[0])
    found = json.loads(text)
    assert text == json.dumps(found, **layout)
    assert [len(record) for record in found] == [3, 2, 3, 2, 3]
    assert all(old.items() <= new.items() for old, new in zip(records, found, strict=True))


def test_a_json_list_of_strings_gains_items():
    (text,) = results_of(plant(calling('["a", "b", "c"]'), 2, 0)[0])
    assert [bool(VALUE.search(item)) for item in json.loads(text)] == [False, True, False, False]


def test_results_of_one_call_differ_only_where_they_did():
    changed = "a new line\n" + LOG
    first, same, later = results_of(plant(calling(LOG, LOG, changed, paths="aaa"), 5, 0)[0])
    assert first == same != LOG
    assert later == "a new line\n" + first


def test_every_version_of_an_instruction_file_has_the_fact_inside_its_tags():
    def preamble(extra):
        text = f"<project_context>\n# Rules\nBe brief.\n{extra}</project_context>"
        return replace(PREAMBLE, sections=(Section("project_context", "instruction_files", text),))

    session = calling("ok")
    first, second = session.requests
    requests = replace(first, preamble=preamble("")), replace(second, preamble=preamble("Test it.\n"))
    planted, probes = plant(replace(session, requests=requests), 3, 0)
    (probe,) = [probe for probe in probes if probe.planted_in == "preamble"]
    assert all(f"\nBe brief. {probe.statement}\n" in r.preamble.system_text for r in planted.requests)


def test_a_recorded_compaction_drops_the_planted_messages():
    session = calling(LOG)
    last = session.requests[-1]
    last = replace(last, messages=(Message("user", "S"),), compaction=Compaction("S", last.messages))
    planted, (goal,) = plant(replace(session, requests=(session.requests[0], last)), 1, 0)
    assert goal.value in planted.requests[-1].compaction.dropped[0].text
    assert goal.value not in text_of(planted.requests[-1])


@given(conversations(), st.integers(1, 24))
def test_a_question_extends_a_valid_history_that_holds_every_fact(messages, count):
    planted, probes = plant(session_of(messages), count, 0)
    assert len(probes) in (0, count)
    for probe in probes:
        requests = asking(planted, probe).requests
        history = requests[-1].messages
        assert history == tuple(m for r in requests for m in (*r.added, r.reply) if m)
        assert history[-1].text == probe.question
        assert [c.id for m in history for c in m.calls] == [m.call_id for m in history if m.role == "tool"]
        assert probe.value in text_of(requests[-1])
