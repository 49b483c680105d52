"""What kind of work a tool or a call does, judged from its name and arguments."""

import json
import re
from functools import lru_cache
from typing import Literal

from harness.sessions.model import Message, ToolCall
from harness.tools.definition import Tool
from harness.tools.jobs import job_of
from harness.tools.terms import bare_name

Kind = Literal["read", "shell", "change", "search", "web", "lookup", "action"]
"""`lookup` and `action` are any other tool that only looks, and any other that acts."""

SCRIPT_TOOL = "run_script"
EXIT_STATUS = re.compile(
    r"^\W*(?:(?:command|process) )?exit(?:ed with)? (?:status|code):? *[1-9].*", re.I | re.M
)
_JOBS: dict[str, Kind] = {
    "read_file": "read",
    "run_command": "shell",
    "edit_file": "change",
    "write_file": "change",
    "search_files": "search",
    "find_files": "search",
    "list_directory": "search",
    "fetch_url": "web",
    "search_web": "web",
}
_LOOKING = {"get", "list", "search", "find", "read", "fetch", "query", "view", "show", "describe", "status"}
_SOURCE_KEYS = ("path", "file_path", "filePath", "url", "command", "cmd", "query", "pattern")
_SOURCE_CHARS = 80


@lru_cache(maxsize=2**12)
def kind_of(tool: Tool) -> Kind:
    if tool.name == SCRIPT_TOOL:
        return "shell"
    if job := job_of(tool):
        return _JOBS[job.twin_names[0]]
    return "action" if _LOOKING.isdisjoint(bare_name(tool.name)) else "lookup"


def command_of(call: ToolCall) -> str:
    command = call.arguments.get("command") or call.arguments.get("cmd") or ""
    return str(command[-1] if isinstance(command, list) else command)


def source_of(call: ToolCall) -> str:
    """The call in a few words, such as `read src/main.py`."""
    values = [*(call.arguments.get(key) for key in _SOURCE_KEYS), *call.arguments.values()]
    subject = next((value for value in values if isinstance(value, str) and value), "")
    subject = " ".join(subject[: 2 * _SOURCE_CHARS].split())
    return f"{call.name} {subject[:_SOURCE_CHARS]}{'…' * (len(subject) > _SOURCE_CHARS)}".strip()


def signature(call: ToolCall) -> str:
    """Equal for calls that ask the same."""
    return call.name + json.dumps(call.arguments, sort_keys=True)


def has_failed(result: Message) -> bool:
    """Many recordings do not flag errors, so an exit status or an opening `Error` counts too."""
    text = result.text
    return bool(result.failed or EXIT_STATUS.search(text[-200:]) or re.match(r"\s*error\b", text, re.I))
