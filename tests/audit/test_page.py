import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from harness.audit.as_json import json_chunks
from harness.audit.display.public import public_audit
from tests.audit.making import ACCOUNT_A, TOOLS, audit_of, exchange, invoke, log, save, sections, steps, tool

KEY = "sk-" + "a1B2" * 8
PRIVATE = [KEY, "alice", "acme", "hunter2"]


def test_the_page_holds_the_audits_figures(tmp_path):
    result = invoke("audit", ACCOUNT_A, "--json", "--out", tmp_path)
    found = json.loads(result.stdout)
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
    assert dict(tables["categories"].to_numpy()) == found["preamble"]["categories"]
    for name, column in (("tools", "tokens"), ("cuts", "window_tokens"), ("requests", "prompt_tokens")):
        assert tables[name][column].tolist() == [row[column] for row in found[name]]
    assert tables["cuts"]["seconds"].isna().all()
    assert (tmp_path / "index.html").read_text("utf-8").count("<img ") == 3
    assert "## What to cut\n\n![" in (tmp_path / "summary.md").read_text("utf-8")
    for name in ("index.html", "summary.md"):
        assert f"preamble is {found['preamble']['total_tokens']:,} tokens" in (tmp_path / name).read_text(
            "utf-8"
        )


def test_an_agents_own_tool_keeps_its_name_where_nothing_defines_it(tmp_path):
    calls = [exchange(0, name="Bash"), exchange(1, name="hunter2")]
    assert list(public_audit(audit_of(save(tmp_path / "a.jsonl", log(calls)))).tool_calls) == [
        "Bash",
        "tool-1",
    ]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    leaky = tool("/home/alice/bin/sync", f"Uses {KEY} and hunter2. " * 30)
    leaky["function"]["parameters"]["properties"] = {KEY: {"type": "string"}}
    tools = [*TOOLS, leaky, tool(KEY), tool("<script>$x^$"), tool("=1+1")]
    calls = [
        exchange(30, command="./deploy-acme.sh hunter2", output="hunter2 " * 900),
        exchange(31, command="hunter2", output="no " * 300),
        exchange(32, name="my password is hunter2"),
    ]

    def system(number):
        return (
            sections("hunter2", "/Users/alice/acme") + f"\n\n<acme_rules>\nRule {number // 9}\n</acme_rules>"
        )

    records = log([*steps(20), *calls], system, lambda n: tools if n > 1 else tools[:2], task=KEY)
    other = save(folder / "other" / "alice-before.jsonl", log(steps(1), lambda _: sections()))
    older = save(folder / "acme-again.jsonl", log(steps(2)))
    os.utime(older, (0, 0))
    return older, save(folder / "alice-at-acme.jsonl", records), other


def test_no_finding_keeps_a_private_name(planted):
    found = audit_of(*planted[:2], against=planted[2])
    private, public = ("".join(json_chunks(audit)) for audit in (found, public_audit(found)))
    assert [word for word in PRIVATE if word in private] == PRIVATE
    assert [word for word in PRIVATE if word in public] == []


def test_private_commands_are_counted_together(planted):
    found = audit_of(planted[1])
    own, public = found.results.by_program, public_audit(found).results.by_program
    assert list(public) == ["(other)", "make"]
    assert public["(other)"].tokens == own["deploy-acme.sh"].tokens + own["hunter2"].tokens


def test_nothing_planted_is_leaked_or_interpreted(planted, tmp_path):
    result = invoke("audit", *planted[:2], "--against", planted[2], "--out", tmp_path)
    assert result.exit_code == 0
    assert "alice-at-acme" in result.stdout
    written = {path.name: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert [(name, word) for name in written for word in PRIVATE if word.encode() in written[name]] == []
    assert b"&lt;script&gt;$x^$" in written["index.html"]
    assert [name for name in written if b"<script>" in written[name] and not name.endswith(".csv")] == []
    assert {"'=1+1", "<script>$x^$"} < set(pd.read_csv(tmp_path / "tools.csv")["name"])


def test_a_preamble_of_unknown_size_is_empty_in_the_csv(tmp_path):
    message = {"type": "message", "id": "a", "parentId": None, "message": {"role": "user", "content": "Hi"}}
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Hello"}], "stopReason": "stop"}
    records = [
        {"type": "session", "version": 3},
        message,
        message | {"id": "b", "parentId": "a", "message": reply},
    ]
    assert invoke("audit", save(tmp_path / "s.jsonl", records), "--out", tmp_path / "out").exit_code == 0
    assert (tmp_path / "out/categories.csv").read_text("utf-8-sig") == "category,tokens\nstand_in,\n"


def test_a_users_table_is_refused_before_anything_is_written(tmp_path):
    (tmp_path / "tools.csv").write_text("mine")
    assert "tools.csv was not written by a report" in str(
        invoke("audit", ACCOUNT_A, "--out", tmp_path).exception
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("tools.csv", "mine")]


def test_without_out_no_heavy_library_is_loaded():
    code = (
        "import sys; from harness.cli import app; app(['audit', sys.argv[1]], standalone_mode=False); "
        "sys.exit(bool({'pandas', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code, ACCOUNT_A], capture_output=True).returncode == 0
