import pytest

from tests.audit.making import SYSTEM, TOOLS, audit_of, exchange, log, save, sections, steps, tool
from tests.sessions.builders import pi, pi_reply, pi_result, user

# Shows reasoning only after the last user message, as Qwen's templates do.
FORGETFUL = """
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content and 'user' not in messages[loop.index:] | map(attribute='role') %}
[{{ message.reasoning_content }}]{% endif %}
{{- message.content }}{{ message.tool_calls | tojson if message.tool_calls }}<|im_end|>{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def breaks_in(tmp_path, records, **options):
    audit = audit_of(save(tmp_path / "log.jsonl", records), **options)
    return audit, [(found.request, found.section, found.cause) for found in audit.cache.breaks]


def test_a_steady_session_has_no_break(tmp_path):
    audit, breaks = breaks_in(tmp_path, log(steps(3)))
    assert (breaks, audit.cache.request_hit_rate) == ([], 1)
    assert audit.cache.prefilled_tokens < audit.sessions[0].prompt_tokens[-1]


@pytest.mark.parametrize(
    ("change", "section", "cause"),
    [
        ({"system": lambda n: sections(cwd=f"/work at 09:{n // 2:02}:00")}, "cwd", "timestamp"),
        (
            {"system": lambda n: f"{SYSTEM} It is {['Mon Jan 4', 'Tue Jan 5'][n // 2]} 2027."},
            "system",
            "timestamp",
        ),
        (
            {"system": lambda n: sections(f"Use {2 + n // 2} spaces.")},
            "project_context",
            "edited_instructions",
        ),
        ({"system": lambda n: sections(cwd=f"/work/{n // 2}")}, "cwd", "edited_preamble"),
        ({"tools": lambda n: TOOLS[:: 1 if n < 2 else -1]}, "tools", "reordered_tools"),
        ({"tools": lambda n: TOOLS + [tool("late")] * (n // 2)}, "tools: late", "changed_tools"),
        ({"tools": lambda n: TOOLS[: 2 - n // 2]}, "tools: weather", "changed_tools"),
    ],
)
def test_a_change_to_the_preamble_is_named(tmp_path, change, section, cause):
    audit, breaks = breaks_in(tmp_path, log(steps(3), **change))
    assert breaks == [(2, section, cause)]
    assert audit.cache.request_hit_rate == pytest.approx(2 / 3)
    steady = [cut.prefilled_tokens for cut in audit.cuts if cut.name == "steady-preamble"]
    assert steady == [audit.cache.breaks[0].reread_tokens] * (cause in ("timestamp", "reordered_tools"))


def test_what_a_clock_costs_is_saved_once(tmp_path):
    ticking, _ = breaks_in(tmp_path, log(steps(21), lambda n: f"{SYSTEM} It is 09:{n:02}."))
    without, _ = breaks_in(tmp_path, log(steps(21), lambda _: f"{SYSTEM} It is 09:00.", lambda _: TOOLS[:1]))
    saved = ticking.cache.prefilled_tokens - without.cache.prefilled_tokens
    assert sum(cut.prefilled_tokens for cut in ticking.cuts) == saved


def test_the_earlier_of_two_changes_is_the_cause(tmp_path):
    records = log(steps(2), lambda n: sections(f"Rule {n // 2}."), lambda n: TOOLS[:: 1 if n < 2 else -1])
    (tmp_path / "tools-first.jinja").write_text(FORGETFUL)
    assert breaks_in(tmp_path, records)[1] == [(2, "project_context", "edited_instructions")]
    _, breaks = breaks_in(tmp_path, records, chat_template=tmp_path / "tools-first.jinja")
    assert breaks == [(2, "tools", "reordered_tools")]


def test_a_template_that_drops_reasoning_is_blamed(tmp_path):
    answer = {"role": "assistant", "content": "Done.", "reasoning_content": "Nothing else is failing now."}
    records = log([exchange(0), [answer, user("Go on.")], exchange(2)])
    (tmp_path / "forgetful.jinja").write_text(FORGETFUL)
    _, breaks = breaks_in(tmp_path, records, chat_template=tmp_path / "forgetful.jinja")
    assert breaks == [(2, "assistant", "template_dropped_reasoning")]


def test_a_pruned_result_is_edited_history(tmp_path):
    records = log([exchange(0, output="many lines " * 50), *steps(4)[1:]])
    for body in records[3:]:
        body["messages"][3] = body["messages"][3] | {"content": "[cleared]"}
    assert breaks_in(tmp_path, records)[1] == [(3, "tool_results", "edited_history")]


def test_compaction_breaks_the_cache_and_a_failed_reply_does_not(tmp_path):
    failed = pi_reply("", stopReason="error")
    compaction = {"type": "compaction", "summary": "A start was made.", "firstKeptEntryId": "5"}
    entries = user("One."), failed, user("Again."), pi_reply("Yes."), user("Two."), pi_reply("Fine.")
    _, breaks = breaks_in(tmp_path, pi(*entries, compaction, user("Three."), pi_reply("Done.")))
    assert breaks == [(3, "history", "compaction")]


def test_the_same_text_in_other_tokens_is_not_blamed_on_the_template(tmp_path):
    exchanges = [exchange(0, command="make " * 20)]
    exchanges[0][0]["content"] = "\n\nLooking."
    assert breaks_in(tmp_path, log(exchanges))[1] == [(1, "history", "retokenised")]


def test_a_result_compacted_before_it_was_sent_hides_no_break_and_is_no_saving(tmp_path):
    compaction = {"type": "compaction", "summary": "A start was made. " * 20, "firstKeptEntryId": "none"}
    entries = user("One. " * 200), pi_reply("", "c"), pi_result("c", " word" * 3000), compaction
    audit, breaks = breaks_in(tmp_path, pi(*entries, user("Two."), pi_reply("Done.")), window_tokens=4096)
    assert breaks == [(1, "history", "compaction")]
    assert "result-cap" not in [cut.name for cut in audit.cuts]
