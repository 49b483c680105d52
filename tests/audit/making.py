"""Synthetic logs of requests, and audits of them."""

import json

from typer.testing import CliRunner

from harness.audit.findings import Options
from harness.audit.run import run_audit
from harness.cli import app
from harness.shipped import DATA

ACCOUNT_A = DATA / "sessions" / "account-a.jsonl"
SYSTEM = "You are a careful coding agent."


def tool(name, description="Does one job."):
    fields = {"key": {"type": "string", "description": f"What {name} works on."}}
    parameters = {"type": "object", "properties": fields}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = [tool("bash", "Runs a shell command."), tool("weather", "Gives the forecast for a town.")]


def exchange(number, name="bash", output="ok", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments or {"command": f"make step{number}"})}
    call = {"id": f"call{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def log(exchanges, system=lambda _: SYSTEM, tools=lambda _: TOOLS, task="Fix the build."):
    """A request before each exchange, and one after the last. `system` and `tools` take its number."""
    history, bodies = [{"role": "user", "content": task}], []
    for number, messages in enumerate([*exchanges, []]):
        leading = [{"role": "system", "content": system(number)}]
        bodies.append({"model": "m", "stream": True, "messages": leading + history, "tools": tools(number)})
        history = history + messages
    return bodies


def steps(count):
    return [exchange(number) for number in range(count)]


def sections(instructions="Keep diffs small.", cwd="/work"):
    """A system prompt as pi writes it."""
    return f"{SYSTEM}\n\n<project_context>\n{instructions}\n</project_context>\n\n<cwd>\n{cwd}\n</cwd>"


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def audit_of(*paths, **options):
    return run_audit(Options(paths, **options), lambda _: None)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))
