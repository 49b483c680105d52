import json
import os
import tomllib
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.audit.added import added_tokens
from harness.audit.counting import Counting
from harness.audit.display.report import report
from harness.audit.programs import OTHER, program_of
from harness.audit.replay import turns_of
from harness.errors import UserError
from harness.experiment.inputs import Options, read_inputs
from harness.sessions.model import Message, Preamble, Request, Session, ToolCall
from tests.audit.making import SYSTEM, TOOLS, audit_of, exchange, invoke, log, save, sections, steps, tool
from tests.sessions.builders import pi, pi_reply, pi_result, user


@pytest.fixture(scope="module")
def renderer():
    return Counting(None, None).renderer(thinks=True)


def cuts_of(audit):
    return {cut.name: cut for cut in audit.cuts}


def test_the_newest_preamble_is_shown_and_tools_are_judged_where_offered(tmp_path):
    new = save(
        tmp_path / "a" / "new.jsonl", log(steps(2), tools=lambda _: [*TOOLS, tool("late")], task="New.")
    )
    old = save(tmp_path / "b" / "old.jsonl", log(steps(25)))
    os.utime(old, (0, new.stat().st_mtime - 1000))
    audit = audit_of(tmp_path)
    tools = {tool.name: tool for tool in audit.tools}
    assert (audit.preamble.session, audit.distinct_preambles) == ("new", 2)
    assert (tools["late"].offered_sessions, tools["late"].offered_requests) == (1, 2)
    assert (tools["weather"].offered_sessions, tools["weather"].offered_requests) == (2, 27)
    assert tools["weather"].max_call_rate == pytest.approx(0.1246, abs=1e-3)
    assert cuts_of(audit)["unused-tools"].variant == {"without_tools": ["weather"]}
    assert "newest of 2 recorded preambles" in report(audit)


def test_the_bound_on_unused_tools_holds_for_each_of_them(tmp_path):
    audit = audit_of(save(tmp_path / "a.jsonl", log(steps(25), tools=lambda _: [*TOOLS, tool("other")])))
    changes = {
        "weather": {"offered_sessions": 10, "max_session_rate": 0.278},
        "other": {"offered_requests": 200, "max_call_rate": 0.019},
    }
    tools = [replace(each, **changes.get(each.name, {})) for each in audit.tools]
    text = " ".join(report(replace(audit, tools=tools)).split())
    assert "at least 25 requests of 1 session." in text and "13.3% of requests, or 79.3% of sessions" in text


def test_no_core_job_is_cut_and_a_twin_goes_only_where_another_stays(tmp_path):
    saving, forecast = "Write content to a file at a path.", "Gives the weather forecast for a town."
    offered = [
        TOOLS[0],
        *(tool(name, saving) for name in ("write_file", "save_file")),
        *(tool(name, forecast) for name in ("get_weather", "fetch_weather")),
    ]
    audit = audit_of(save(tmp_path / "log.jsonl", log(steps(25), tools=lambda _: offered)))
    assert len(audit.duplicates) == 2 and {t.category for t in audit.tools if t.unused} == {"custom_tools"}
    gone = {cut.name: set(cut.variant.get("without_tools", ())) for cut in audit.cuts}
    assert gone["twins"] in ({"write_file"}, {"save_file"})
    assert gone["unused-tools"] == {"get_weather", "fetch_weather"}


def test_a_default_window_that_the_prompts_disprove_is_warned_of(tmp_path, smol):
    session = save(tmp_path / "log.jsonl", log([exchange(0, output=" word" * 9000)]))
    assert "your window is not 8,192" in invoke("audit", session, "--model", smol.name).stderr
    assert not invoke("audit", session, "--model", smol.name, "--window=8k").stderr


@pytest.mark.parametrize("messages", [1, 2], ids=["no message", "one message"])
def test_a_captured_request_alone_is_no_evidence_of_use(tmp_path, messages):
    (body,) = log([])
    audit = audit_of(save(tmp_path / "request.json", [body | {"messages": body["messages"][:messages]}]))
    assert audit.preamble.categories.keys() >= {"system_prompt", "template"}
    assert not audit.cuts
    assert "2 tools cannot be judged" in report(audit)


def test_a_stand_in_is_not_shown_or_advised_on(tmp_path):
    turns = [entry for n in range(22) for entry in (pi_reply("", f"c{n}"), pi_result(f"c{n}", "ok"))]
    turns[0]["usage"] = {"input": 5000}
    session = save(tmp_path / "old-pi.jsonl", pi(user("Go."), *turns))
    audit = audit_of(session)
    assert (list(audit.preamble.categories), audit.tools, audit.piles) == (["stand_in"], [], {})
    assert list(cuts_of(audit)) == ["smaller-reserve"]
    assert audit.sessions[0].prompt_tokens[0] == pytest.approx(5000, abs=20)
    assert "preamble-bench record" in " ".join(report(audit).split())
    assert "The window at rest" not in report(audit)
    capture = save(tmp_path / "request.json", log([]))
    assert not audit_of(session, preamble=capture).preamble.inferred
    for own, other in ((session, capture), (capture, session)):
        with pytest.raises(UserError, match="preamble-bench record"):
            audit_of(own, against=other)


def test_the_newest_session_is_named_as_in_the_rest_of_the_report(tmp_path):
    for name, seconds in (("a", 1), ("b", 3), ("c", 2)):
        os.utime(save(tmp_path / name / "log.jsonl", log(steps(1), task=name)), (0, seconds))
    assert audit_of(tmp_path).preamble.session == "log-2"


@pytest.mark.parametrize("usage", [{"input_tokens": 5000}, None])
def test_what_is_recorded_of_a_preamble_is_broken_down(tmp_path, usage):
    def item(role, text):
        return {"type": "response_item", "payload": {"type": "message", "role": role, "content": text}}

    meta = {"base_instructions": {"text": " word" * 300}, "dynamic_tools": [TOOLS[1]["function"]]}
    records = [{"type": "session_meta", "payload": meta}, item("user", "Go."), item("assistant", "Done.")]
    records.append({"type": "token_usage_record", "payload": {"usage": usage}})
    audit = audit_of(save(tmp_path / "rollout.jsonl", records))
    categories = audit.preamble.categories
    assert categories["system_prompt"] == pytest.approx(300, abs=1)
    assert sum(categories.values()) == audit.preamble.total_tokens
    assert [(tool.name, tool.offered_requests) for tool in audit.tools] == [("weather", 1)]
    (row,) = (line for line in report(audit).splitlines() if line.startswith("not recorded"))
    assert row.split()[-2] == (f"{categories['stand_in']:,}" if usage else "-")
    assert not audit.cuts


def test_calls_in_a_session_with_no_preamble_do_not_make_a_tool_look_cheaper(tmp_path):
    save(tmp_path / "new.jsonl", log([exchange(0, "read", path="a")], tools=lambda _: [tool("read")]))
    save(tmp_path / "old.jsonl", pi(user("Go."), pi_reply("", "c"), pi_result("c", "ok"), pi_reply("Done.")))
    (read,) = audit_of(tmp_path).tools
    assert (read.calls, read.offered_sessions, read.tokens_per_call) == (2, 1, read.tokens)


def test_a_short_log_of_a_session_gives_its_preamble_and_no_second_count(tmp_path):
    turns = [entry for n in range(3) for entry in (pi_reply("", f"call{n}"), pi_result(f"call{n}", "ok"))]
    save(tmp_path / "session.jsonl", pi(user("Go."), *turns))
    save(tmp_path / "log.jsonl", log([exchange(0, "read", path="a")], task="Go."))
    save(tmp_path / "other.jsonl", log([exchange(7, "read", path="a")], task="Go."))
    audit = audit_of(tmp_path / "session.jsonl", tmp_path / "log.jsonl")
    assert ([session.name for session in audit.sessions], audit.tool_calls) == (["session"], {"read": 3})
    assert (audit.preamble.session, audit.preamble.inferred) == ("log", False)
    assert [session.name for session in audit_of(tmp_path).sessions] == ["other", "session"]


def test_what_a_fork_inherits_counts_once(tmp_path):
    opening = user("Go."), pi_reply("", "c"), pi_result("c", " word" * 100), pi_reply("Done.")
    save(tmp_path / "a.jsonl", pi(*opening))
    save(tmp_path / "b.jsonl", pi(*opening, user("Go."), pi_reply("Again.")))
    audit = audit_of(tmp_path)
    assert (audit.results.total_tokens, audit.results.user_tokens, audit.replies.count) == (100, 4, 3)


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.tuples(st.text(max_size=9), st.sampled_from([0, 150, 400]), st.text(max_size=9)), max_size=4)
)
def test_a_message_is_as_large_as_its_text_alone(renderer, shapes):
    texts = [f"{before}{' a = 12;' * count}{after}" for before, count, after in shapes]
    added = tuple(Message("user", text) for text in ["Go.", *texts])
    session = Session("", (Request(Preamble((), ()), added, None, added),))
    sizes = added_tokens(turns_of(session, renderer), renderer)
    assert sizes == {message: renderer.text_tokens(message.text) for message in added}


def test_a_tool_that_was_never_sent_costs_nothing(tmp_path):
    session = save(tmp_path / "log.jsonl", log(steps(1)))
    audit = audit_of(
        session, tools=save(tmp_path / "tools.json", [[TOOLS[0], tool("orphan", "Big. " * 500)]])
    )
    assert [(given.name, given.sent) for given in audit.given_tools] == [("bash", True), ("orphan", False)]
    assert audit.preamble == audit_of(session).preamble
    assert "never sent" in report(audit)


def test_a_compact_mode_that_is_larger_shows_up(tmp_path):
    compact = log([], tools=lambda _: [TOOLS[0], tool("weather", "Gives the forecast. " * 30)])
    audit = audit_of(
        save(tmp_path / "default.json", log([])), against=save(tmp_path / "compact.json", compact)
    )
    (changed,) = audit.against.tools
    assert (changed.name, changed.change_tokens) == ("weather", audit.against.total.change_tokens)
    assert f"compact, is {changed.change_tokens} tokens larger" in report(audit)


def test_replies_count_their_reasoning_against_the_reserve(tmp_path):
    exchanges = steps(21)
    exchanges[4][0]["reasoning_content"] = " word" * 3000
    audit = audit_of(save(tmp_path / "log.jsonl", log(exchanges)), window_tokens=32_768, reserve_tokens=2048)
    replies = audit.replies
    assert (replies.longest_request, replies.over_reserve, replies.suggested_reserve_tokens) == (4, 1, 6144)
    assert 3000 < replies.longest_tokens < 3050
    assert "smaller-reserve" not in cuts_of(audit)


def test_waste_is_found_and_counted_once(tmp_path):
    big, error = " word" * 1500, " error" * 60
    entries = [user("Go.")]
    calls = [
        ("read", {"path": "a"}, big),
        ("read", {"path": "b", "limit": 900}, " line" * 1500),
        ("read", {"path": "a"}, big),
        *[("bash", {"command": "make"}, error)] * 3,
    ]
    for number, (name, arguments, output) in enumerate(calls):
        call = {"type": "toolCall", "id": f"c{number}", "name": name, "arguments": arguments}
        result = pi_result(call["id"], output) | {"isError": name == "bash"}
        entries += [{"role": "assistant", "content": [call]}, result]
    audit = audit_of(save(tmp_path / "s.jsonl", pi(*entries, pi_reply("Done."))), window_tokens=4096)
    found = audit.results
    groups = found.unbounded_reads, found.repeated, found.retries
    assert [(g.results, g.tokens, g.largest.request) for g in groups] == [
        (1, 1500, 1),
        (1, 1500, 3),
        (2, 120, 5),
    ]
    assert (found.by_tool["read"].tokens, found.by_program["make"].tokens) == (4500, 180)
    assert audit.sessions[0].first_over(audit.window.crowded_tokens) == 2
    cap = cuts_of(audit)["result-cap"]
    assert cap.window_tokens == cap.prefilled_tokens == 3 * (1500 - 512)
    assert cap.sent_tokens == (6 + 5 + 4) * (1500 - 512)


def test_a_long_instruction_file_is_capped(tmp_path):
    file = '<project_instructions path="AGENTS.md">\n' + "Keep it short.\n" * 1000 + "</project_instructions>"
    audit = audit_of(save(tmp_path / "request.json", log([], lambda _: sections(file))))
    left = audit.preamble.categories["instruction_files"] - cuts_of(audit)["file-cap"].window_tokens
    assert left == pytest.approx(2048, abs=60)


def test_no_transcript_text_is_printed_and_names_stay_text(tmp_path):
    name = 'we"ird\x1b[2J\\' + "n" * 200
    command = "cd /home/SECRET && TOKEN=SECRET /opt/SECRET/curl -u SECRET"
    exchanges = [exchange(n, output="SECRET " * 600, command=command) for n in range(21)]
    records = log(
        exchanges,
        lambda n: f"{SYSTEM} SECRET {n // 20}",
        lambda _: [TOOLS[0], tool(name, "SECRET")],
        "SECRET",
    )
    save(tmp_path / "SECRET" / f"{'s' * 70}.jsonl", records)
    save(tmp_path / "SECRET" / "other.jsonl", log(steps(1), tools=lambda _: [tool(name)]))
    text = invoke("audit", tmp_path / "SECRET", "--write-scenario", tmp_path / "cuts.toml").stdout
    as_json = invoke("audit", tmp_path / "SECRET", "--json").stdout
    assert "curl" in text and "curl" in json.loads(as_json)["results"]["by_program"]
    assert "SECRET" not in text + as_json and "\x1b" not in text + as_json
    assert max(map(len, text.splitlines())) <= 100
    assert tomllib.loads((tmp_path / "cuts.toml").read_text())["variants"]["unused-tools"] == {
        "without_tools": [name]
    }


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("git status", "git"),
        ("cd '/a b' && A=1 B='x y' sudo ./bin/pytest -q | tail", "pytest"),
        ("# build it\nexport KEY=abc\ntimeout 30s make", "make"),
        (["bash", "-lc", "rg token src"], "rg"),
        ("(cd x; ls)", "ls"),
        ("cd private", "cd"),
        ("KEY=$(cat private) run", OTHER),
        ("KEY=`echo private word` run", OTHER),
        ("KEYS=(private word) run", OTHER),
        ("KEY=private", OTHER),
        ("'never closed", OTHER),
    ],
)
def test_commands_are_named_by_program(command, program):
    assert program_of(ToolCall("1", "bash", {"command": command})) == program


@given(
    st.text(max_size=30), st.sampled_from(["make {}", "KEY={} make", "cd {} && make", "export K={}; make"])
)
def test_an_argument_is_never_taken_for_the_program(value, form):
    quoted = "'x" + value.replace("'", "") + "'"
    assert program_of(ToolCall("1", "bash", {"command": form.format(quoted)})) in ("make", OTHER)


def test_only_a_shell_has_programs():
    assert program_of(ToolCall("1", "assistant", {"command": "Phone the bank"})) is None


@pytest.mark.parametrize("option", ["--window=0", "--reserve=9m", "--cached-price=1", "--input-price=nan"])
def test_a_bad_option_is_refused(tmp_path, option):
    assert isinstance(invoke("audit", save(tmp_path / "a.json", log([])), option).exception, UserError)


def test_a_list_of_tools_is_not_taken_for_a_request(tmp_path):
    with pytest.raises(UserError, match="session"):
        audit_of(save(tmp_path / "tools.json", [{"tools": TOOLS}]))


def test_a_scenario_with_every_other_cut_runs(tmp_path):
    file = '<project_instructions path="AGENTS.md">\n' + "Keep it short.\n" * 700 + "</project_instructions>"
    records = log(
        [exchange(0, output="a line\n" * 900), exchange(1)], lambda n: sections(file, f"/w 09:0{n}")
    )
    session, path = save(tmp_path / "log.jsonl", records), tmp_path / "cuts.toml"
    found = json.loads(invoke("audit", session, "--window=16k", "--json", "--write-scenario", path).stdout)
    assert {cut["name"] for cut in found["cuts"]} == {"file-cap", "result-cap", "steady-preamble"}
    baseline, *_, together = read_inputs(path, Options(), lambda _: None).plans[0].cells
    saved = len(baseline.steps[-1].prompt.tokens) - len(together.steps[-1].prompt.tokens)
    assert saved == pytest.approx(sum(cut["window_tokens"] for cut in found["cuts"]), rel=0.02)
    assert together.steps[-1].prompt.text.startswith(together.steps[-2].prompt.text)
