"""What a crash leaves behind, for every reader."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UserError
from harness.sessions.tree import Links
from tests.sessions.builders import (
    EVERY_FORMAT,
    FIXTURES,
    assert_calls_are_answered,
    calls,
    chained,
    exported,
    packed,
    read,
    read_noting,
    records_of,
    requests,
)

NAMES = ["pi.jsonl", "requests.jsonl", *EVERY_FORMAT]
LINED = [name for name in NAMES if name.endswith(".jsonl")]
TREES = {"pi.jsonl": ("id", "parentId"), "claude-code.jsonl": ("uuid", "parentUuid")}


def outcome(tmp_path, data, name="s.jsonl"):
    (tmp_path / name).write_bytes(data)
    sessions, _ = read_noting(tmp_path / name)
    return exported(sessions), calls(sessions), sum(session.skipped_lines for session in sessions)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: b"\0" * 64 + data + b"\0" * 64,
        lambda data: data.replace(b"}\n{", b"}{", 1).replace(b"}\n{", b"}\0\0{", 1),
        lambda data: b"Exporting session: ses_1" + data,
    ],
    ids=["windows", "nul", "joined", "preface"],
)
def test_harmless_damage_changes_nothing(tmp_path, name, change):
    data = (FIXTURES / name).read_bytes()
    assert outcome(tmp_path, change(data)) == outcome(tmp_path, data)


@pytest.mark.parametrize("name", NAMES)
def test_a_packed_file_is_found_and_named_like_a_plain_one(tmp_path, name):
    data = (FIXTURES / name).read_bytes()
    assert outcome(tmp_path, packed(data), "s.jsonl.zst") == outcome(tmp_path, data)
    (tmp_path / "s.jsonl").unlink()
    assert [session.name for session in read_noting(tmp_path)[0]] == ["s"]


@pytest.mark.parametrize("name", LINED)
def test_a_half_written_line_costs_nothing_else(tmp_path, name):
    data = (FIXTURES / name).read_bytes()
    *before, last = data.splitlines(keepends=True)
    bodies, called, _ = outcome(tmp_path, data)
    for damaged in (data + last[:4], b"".join(before) + last[:4] + last):
        assert outcome(tmp_path, damaged) == (bodies, called, 1)


@pytest.mark.parametrize("name", ["opencode.json", "atif.json", "swe-agent.traj"])
def test_a_document_cut_short_gives_its_earlier_requests(tmp_path, name):
    data = (FIXTURES / name).read_bytes()
    bodies, called, _ = outcome(tmp_path, data)
    assert outcome(tmp_path, data[: data.rindex(b"Added.")]) == (bodies[:-1], called, 1)


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_odd_characters(tmp_path, name):
    data = (FIXTURES / name).read_bytes().replace(b"Add it.", "a\u2028b\\ud83d".encode())
    assert "a\u2028b\ufffd" in json.dumps(outcome(tmp_path, data)[0][-1], ensure_ascii=False)


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_repeated_call_ids_keep_their_own_results(tmp_path, name):
    (tmp_path / "s").write_bytes(
        (FIXTURES / name).read_bytes().replace(b"call_2", b"call_1").replace(b"call_3", b"call_1")
    )
    (session,), _ = read_noting(tmp_path / "s")
    results = "\n".join(message.text for message in chained(session) if message.role == "tool")
    assert session.tool_calls.total() == 3
    assert results.index("café") < results.index("No rule") < results.index("done")


@pytest.mark.parametrize(
    "name", ["pi.jsonl", "claude-code.jsonl", "codex.jsonl", "opencode.json", "atif.json"]
)
def test_a_record_of_an_unknown_kind_is_reported(tmp_path, name):
    kind = b'"message"' if name == "pi.jsonl" else b'"user"'
    (tmp_path / "s").write_bytes((FIXTURES / name).read_bytes().replace(kind, b'"novelty"', 1))
    (warning,) = read_noting(tmp_path / "s")[1]
    assert "1 record(s) of an unknown kind" in warning


@pytest.mark.parametrize("name", TREES)
def test_a_child_can_come_before_its_parent(tmp_path, name):
    records = records_of(name)
    whole = exported(read(tmp_path, records))
    for place in range(1, len(records) - 1):
        swapped = [*records[:place], records[place + 1], records[place], *records[place + 2 :]]
        # Parallel results have no order but that of the file.
        assert sorted(map(json.dumps, exported(read(tmp_path, swapped))[-1]["messages"])) == sorted(
            map(json.dumps, whole[-1]["messages"])
        )


@pytest.mark.parametrize("name", TREES)
def test_a_parent_cycle_is_broken_and_reported(tmp_path, name):
    records, (key, parent) = records_of(name), TREES[name]
    whole = read(tmp_path, records)
    records[1][parent] = records[-1][key]
    with pytest.warns(UserWarning, match="in a cycle"):
        sessions = read(tmp_path, records)
    assert (len(requests(sessions)), calls(sessions)) == (len(requests(whole)), calls(whole))


@given(st.lists(st.one_of(st.none(), st.sampled_from("0123456789x")), max_size=10))
def test_any_parents_make_a_tree_that_reaches_every_record(parents):
    links = Links([str(place) for place in range(len(parents))], parents)
    paths = [path for path, _ in links.branches(range(len(parents)))]
    assert all(len(set(path)) == len(path) for path in paths)
    assert {place for path in paths for place in path} == set(range(len(parents)))


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


JUNK = [None, 7, True, "", "3", "assistant", "tool", [], [[]], [{}], {}, {"type": []}]


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=60)
@given(changes=st.lists(st.tuples(st.integers(0, 999), st.sampled_from(JUNK)), min_size=1, max_size=8))
def test_wrong_values_give_valid_histories_or_a_refusal(tmp_path_factory, name, changes):
    records = records_of(name)
    places = list(slots(records))
    for number, junk in changes:
        parent, key = places[number % len(places)]
        parent[key] = copy.deepcopy(junk)
    try:
        sessions = read(tmp_path_factory.getbasetemp(), records)
    except UserError:
        return
    assert exported(sessions)
    for session in sessions:
        assert_calls_are_answered(chained(session)[: -1 if session.requests[-1].reply else None])
        for request in session.requests:
            assert_calls_are_answered(request.messages)
