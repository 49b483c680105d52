"""Plays a script from scripts/sessions in a workspace, and returns it as a pi session's entries.

A script names its `preamble` and `tools`, may have `setup` calls that run before the project's first
commit, and has `steps`. A step is `user: text`, or a reply: optional `think` and `say`, then one call
or a list of `calls`. A call is `tool: arguments`, where a bare string is the first argument. One that
is meant to fail has `fails: true`; any other outcome stops the recording. A step `section: {name: text}`
changes the system prompt, and `files` picks further instruction files from those of the preamble.
"""

import hashlib
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from scripts.definitions import Json, load_tools
from scripts.workspace import SHOWN_ROOT, ToolFailed, Workspace

_START = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
_MODEL = {"api": "openai-completions", "provider": "synthetic", "model": "scripted"}


def record(path: Path) -> list[Json]:
    script = _load(path)
    preamble = _load(Path(__file__).parent / "preambles" / f"{script['preamble']}.yaml")
    library = preamble.pop("files", {})
    files = {"AGENTS.md": preamble["project_context"]} | {n: library[n] for n in script.get("files", [])}
    tools = {tool["name"]: tool for name in script["tools"] for tool in load_tools(name)}
    sections = preamble | {"project_context": _instructions(files), "cwd": SHOWN_ROOT}
    system = _system(sections) | {"toolsAdded": list(tools.values())}
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        for name, text in files.items():
            workspace.write(name, text)
        for call in script.get("setup", []):
            _run(call, "setup", tools, workspace)
        workspace.bash("git init -q -b main && git add . && git commit -qm 'Release 0.3.0'")
        messages = [system]
        for number, step in enumerate(script["steps"]):
            messages += _play(step, f"{path.stem}/{number}", tools, workspace)
    return list(_entries(path.stem, messages))


def _load(path: Path) -> Json:
    return dict(yaml.safe_load(path.read_text(encoding="utf-8")))


def _instructions(files: dict[str, str]) -> str:
    return "\n\n".join(
        f'<project_instructions path="{SHOWN_ROOT}/{name}">\n{text}</project_instructions>'
        for name, text in files.items()
    )


def _system(bodies: dict[str, str]) -> Json:
    sections = {
        name: body.strip() if name == "preamble" else f"<{name}>\n{body.strip()}\n</{name}>"
        for name, body in bodies.items()
    }
    return {"role": "system", "content": "", "sections": sections}


def _play(step: Json, seed: str, tools: dict[str, Json], workspace: Workspace) -> list[Json]:
    if "user" in step:
        return [{"role": "user", "content": [_text(step["user"])]}]
    if "section" in step:
        return [_system(step["section"])]
    blocks = []
    if "think" in step:
        blocks.append(
            {"type": "thinking", "thinking": step["think"], "thinkingSignature": "reasoning_content"}
        )
    if "say" in step:
        blocks.append(_text(step["say"]))
    results = []
    for number, call in enumerate(step.get("calls", [step] if step.keys() - {"think", "say"} else [])):
        block, result = _run(call, f"call_{_digest(f'{seed}/{number}')[:12]}", tools, workspace)
        blocks.append(block)
        results.append(result)
    stop_reason = "toolUse" if results else "stop"
    return [{"role": "assistant", "content": blocks, **_MODEL, "stopReason": stop_reason}, *results]


def _run(call: Json, call_id: str, tools: dict[str, Json], workspace: Workspace) -> tuple[Json, Json]:
    (name,) = call.keys() - {"think", "say", "fails"}
    arguments = call[name]
    if isinstance(arguments, str):
        arguments = {next(iter(tools[name]["parameters"]["properties"])): arguments}
    try:
        output, failed = getattr(workspace, name.rpartition("__")[2])(**arguments), False
    except ToolFailed as failure:
        output, failed = str(failure), True
    if failed != call.get("fails", False):
        raise RuntimeError(f"{name} {arguments} did not go as scripted:\n{output}")
    block = {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}
    result = {"role": "toolResult", "toolCallId": call_id, "toolName": name, "content": [_text(output)]}
    return block, result | {"isError": failed}


def _entries(name: str, messages: list[Json]) -> Iterator[Json]:
    yield {"type": "session", "version": 3, "id": name, "timestamp": _iso(_START), "cwd": SHOWN_ROOT}
    parent = None
    for number, message in enumerate(messages):
        time = _START + timedelta(seconds=number)
        entry_id = _digest(f"{name}/{number}")[:8]
        yield {
            "type": "message",
            "id": entry_id,
            "parentId": parent,
            "timestamp": _iso(time),
            "message": message | {"timestamp": int(time.timestamp()) * 1000},
        }
        parent = entry_id


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _iso(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
