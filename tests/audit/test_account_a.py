import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from harness.audit.display.report import report
from harness.audit.notes import CORE_NOTE
from harness.errors import UserError
from harness.experiment.inputs import Options, read_inputs
from harness.prompts.spans import preamble_bytes
from tests.audit.making import ACCOUNT_A, audit_of, invoke
from tests.conversations import EVERY_TEMPLATE, renderer_for, shipped, template_id

QUICKSTART = Path(__file__).parents[2] / "results" / "quickstart"


@pytest.fixture(scope="module")
def audit():
    return audit_of(ACCOUNT_A, window_tokens=131_072)


def test_unused_tools_and_five_twins_are_found(audit):
    used = {"bash", "read", "edit", "ls", "subagent", "web_search", "fetch_content"}
    assert {tool.name for tool in audit.tools if not tool.unused} == used
    assert {frozenset(names) for names in audit.duplicates} == {
        frozenset(pair.split())
        for pair in (
            "bash run_command",
            "read read_file",
            "grep search_files",
            "find find_files",
            "ls list_directory",
        )
    }
    largest = audit.tools[0]
    assert (largest.name, next(iter(largest.largest_fields)), largest.calls) == ("subagent", "chain", 3)
    assert largest.description_tokens + largest.schema_tokens == largest.tokens == 3 * largest.tokens_per_call
    assert largest.snippet_tokens > 0


def test_field_descriptions_are_counted_at_every_depth(audit, smol):
    subagent = audit.tools[0]
    (definition,) = (t for t in shipped("account-a").requests[0].preamble.tools if t.name == subagent.name)
    texts = re.findall(r'"description": ("(?:[^"\\]|\\.)*")', json.dumps(definition.parameters))
    assert subagent.described_fields == len(texts) > 100
    assert subagent.field_description_tokens == sum(len(smol.tokenizer.encode(json.loads(t))) for t in texts)


def test_the_cuts_leave_every_built_in_tool_and_are_the_unused_pile(audit):
    gone = {name for cut in audit.cuts for name in cut.variant.get("without_tools", ())}
    left = {tool.name for tool in audit.tools if not tool.calls} - gone
    assert left == {"write", "grep", "find"}
    assert sum(audit.piles["unused"].values()) == sum(t.tokens for t in audit.tools if t.name in gone)
    assert CORE_NOTE in audit.notes


def test_the_reserve_is_first_for_window_and_nowhere_for_prefill(audit):
    reserve, unused = audit.cuts[:2]
    assert (reserve.name, reserve.window_rank) == ("smaller-reserve", 1)
    assert (reserve.prefill_rank, reserve.prefilled_tokens) == (None, 0)
    assert (unused.name, unused.prefill_rank) == ("unused-tools", 1)


def test_the_window_sums_exactly_in_the_terminal(audit):
    text = report(audit)
    at_rest = text.partition("The window at rest")[2].partition("\nTools")[0]
    *parts, window = (int(n.replace(",", "")) for n in re.findall(r"([\d,]+) +<?[\d.]+%$", at_rest, re.M))
    assert sum(parts) == window == 131_072
    assert sum(sum(pile.values()) for pile in audit.piles.values()) == audit.preamble.total_tokens == 16_713
    assert text.startswith("Your preamble is 16,713 tokens.")
    assert "SmolLM2-135M-Instruct, the default" in text


def test_json_has_the_fixed_keys():
    found = json.loads(invoke("audit", ACCOUNT_A, "--json", "--window", "128K", "--reserve", "8k").stdout)
    assert sum(found["preamble"]["categories"].values()) == found["preamble"]["total_tokens"]
    assert {tool["name"]: tool["calls"] for tool in found["tools"] if tool["calls"]} == found["tool_calls"]
    assert (len(found["duplicates"]), len(found["requests"]), found["skipped_lines"]) == (5, 30, 0)
    assert (found["requests"][0]["shared_tokens"], found["requests"][-1]["prompt_tokens"]) == (0, 23_465)
    assert found["window"]["free_tokens"] == 131_072 - 8192 - 16_713


def test_the_written_scenario_saves_what_the_audit_says(audit, tmp_path):
    session, path = tmp_path / 'my "sessions"' / "a.jsonl", tmp_path / "cuts.toml"
    session.parent.mkdir()
    shutil.copy(ACCOUNT_A, session)
    assert invoke("audit", session, "--write-scenario", path).exit_code == 0
    written = path.read_text()
    assert list(tomllib.loads(written)["variants"]) == [*(cut.name for cut in audit.cuts), "together"]
    assert str(tmp_path) not in written

    baseline, *_, together = read_inputs(path, Options(), lambda _: None).plans[0].cells
    (sizes,) = audit.sessions
    assert [len(step.prompt.tokens) for step in baseline.steps] == sizes.prompt_tokens.tolist()
    # llama-server never feeds the token that ends a reply.
    assert set(sizes.shared_tokens - [step.script.shared_tokens for step in baseline.steps]) <= {0, 1}
    assert together.row.usable_tokens - audit.window.free_tokens == sum(c.window_tokens for c in audit.cuts)
    before, after = (
        sum(len(step.prompt.tokens) - step.script.shared_tokens for step in cell.steps)
        for cell in (baseline, together)
    )
    assert before - after == sum(cut.prefilled_tokens for cut in audit.cuts)

    assert "exists" in str(invoke("audit", session, "--write-scenario", path).exception)
    assert path.read_text() == written


def test_a_profile_and_prices_add_derived_figures(tmp_path):
    # The readings are another model's. Relabelled, they need no second tokenizer.
    for name in ("run.json", "profile.json"):
        (tmp_path / name).write_text((QUICKSTART / name).read_text().replace("1.7B", "135M"))
    arguments = (
        "audit",
        ACCOUNT_A,
        "--window=128k",
        "--profile",
        tmp_path,
        "--input-price=3",
        "--cached-price=1",
    )
    found = json.loads(invoke(*arguments, "--json").stdout)
    reserve, unused, *_ = found["cuts"]
    assert (reserve["seconds"], reserve["kv_bytes"], reserve["money"]) == (0, 0, 0)
    assert 0 < unused["seconds"] < found["derived"]["prefill_seconds"]
    # 30 layers, 3 heads of 64, keys and values, 2 bytes each.
    assert unused["kv_bytes"] == pytest.approx(unused["window_tokens"] * 30 * 3 * 64 * 2 * 2, rel=0.01)
    assert unused["money"] == pytest.approx(unused["window_tokens"] * (3 + 29 * 1) / 1e6)
    assert max(map(len, invoke(*arguments).stdout.splitlines())) <= 100


def test_a_profile_of_another_model_is_refused(smol, tmp_path):
    with pytest.raises(UserError, match=r"Give --model HuggingFaceTB/SmolLM2-1\.7B"):
        audit_of(ACCOUNT_A, model=smol.name, profile=QUICKSTART)
    with pytest.raises(UserError, match="not a run folder"):
        audit_of(ACCOUNT_A, profile=tmp_path)


@pytest.mark.parametrize("path", EVERY_TEMPLATE, ids=template_id)
def test_bytes_cover_the_preamble(smol, path):
    renderer, preamble = renderer_for(smol, path), shipped("fix-bug").requests[0].preamble
    sizes = preamble_bytes(renderer, preamble)
    assert sizes.total() == len(renderer.preamble_prompt(preamble).encode())
    assert min(sizes.values()) > 0
    assert all(sizes[s.category, s.name] == len(s.text.strip().encode()) for s in preamble.sections)
