"""Runs scenarios on a server, over a small synthetic session."""

import json
from itertools import pairwise

from harness.context.filler import filler
from harness.experiment.inputs import Options
from harness.experiment.run import run_scenario
from tests.runs import info, rows, write_scenario

PRIVATE = "zqprivate"
TURNS = 4


def write_session(folder, result_chars=500):
    """Its requests are answered with read, bash, read and no call."""
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    tools = [
        {
            "type": "function",
            "function": {"name": name, "description": filler(300, name), "parameters": schema},
        }
        for name in ("read", "bash")
    ]
    messages = [{"role": "system", "content": filler(600, 0)}, {"role": "user", "content": f"Fix {PRIVATE}."}]
    for turn, name in enumerate(("read", "bash", "read")):
        function = {"name": name, "arguments": json.dumps({"path": f"file{turn}.py"})}
        call = {"id": f"call{turn}", "type": "function", "function": function}
        result = f"{filler(result_chars, turn + 1)} é\u2028\ud83d"
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    messages.append({"role": "assistant", "content": "Done."})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "session.json").write_text(json.dumps({"model": "m", "messages": messages, "tools": tools}))
    return folder / "session.json"


def scenario(folder, url, vary=None, result_chars=500, **keys):
    return write_scenario(folder, url, vary, [write_session(folder, result_chars)], **keys)


def run(folder, url, vary=None, options=None, **keys):
    return run_scenario(scenario(folder, url, vary, **keys), Options(out=folder / "run", **options or {}))


def doctor(folder, url, **options):
    """The verdict of each probe."""
    out = run_scenario("cache-doctor", Options(models=[url], out=folder / "run", **options))
    return {probe["probe"]: probe["verdict"] for probe in info(out)["models"][0]["cache_reuse"]["probes"]}


def outcomes(out, name="requests", **condition):
    found = rows(out, name, **condition)
    return [row["outcome"] for row in sorted(found, key=lambda row: row.get("decision", ""))]


def saved_text(out):
    return "".join(path.read_text() for path in out.glob("*.*") if path.is_file())


def check_reuse(out):
    """Of a run that varies `cache` over fresh, cold and warm, on a server that gives its cached count."""
    fresh, cold, warm = (rows(out, cache=state) for state in ("fresh", "cold", "warm"))
    assert set(outcomes(out)) == {"ok"} and len(fresh) == len(cold) == len(warm) >= TURNS
    for row in rows(out):
        assert row["timing"] == "measured" and row["prefill_seconds"] > 0 and row["first_token_seconds"] > 0
        assert row["prompt_tokens"] == row["server_prompt_tokens"] == row["our_prompt_tokens"]
        assert row["peak_bytes"] > 2**20 and row["memory"] == "measured"
    # Only the template's opening and the first tool's name come before the mark.
    for row in (*cold, *(row for row in fresh if row["request"] == 0)):
        assert row["cold_verified"] and row["reused_tokens"] < 50 < row["preamble_tokens"] / 4
    for before, row in pairwise(fresh[:TURNS]):
        assert 0 <= row["reused_tokens"] - before["prompt_tokens"] <= 1
        assert row["shared_tokens"] == row["reused_tokens"]
    assert warm[0]["reused_tokens"] == warm[0]["shared_tokens"] >= warm[0]["preamble_tokens"]
