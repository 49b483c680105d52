"""What kind of work a tool or a call does, judged from its name and arguments."""

import json
import re
import shlex
from functools import lru_cache
from typing import Literal

from harness.sessions.model import Message, ToolCall
from harness.tools.definition import Tool
from harness.tools.jobs import job_of
from harness.tools.names import words_of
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
# What agents call their own tools. A stand-in for one has no description to go by.
_BUILT_IN: dict[str, Kind] = {
    "read": "read",
    "edit": "change",
    "multiedit": "change",
    "write": "change",
    "apply_patch": "change",
    "grep": "search",
    "glob": "search",
    "ls": "search",
}
_LOOKING = {"get", "list", "search", "find", "read", "fetch", "query", "view", "show", "describe", "status"}
_SOURCE_KEYS = ("path", "file_path", "filePath", "url", "command", "cmd", "query", "pattern")
_SOURCE_CHARS = 80
_WHOLE_FILE = re.compile(r"(?:cd \S+ && )?cat [^\s|;&<>]+$")
_RANGE_WORDS = {"limit", "offset", "start", "end", "range", "lines", "line", "head", "tail"}


@lru_cache(maxsize=2**12)
def kind_of(tool: Tool) -> Kind:
    if tool.name == SCRIPT_TOOL:
        return "shell"
    if job := job_of(tool):
        return _JOBS[job.twin_names[0]]
    other: Kind = "action" if _LOOKING.isdisjoint(bare_name(tool.name)) else "lookup"
    return _BUILT_IN.get(tool.name.lower(), other)


def reads_whole_file(call: ToolCall, kind: Kind | None) -> bool:
    """A read that names no range, or a bare `cat FILE`. `kind` is that of the tool called."""
    given = (word for key, value in call.arguments.items() if value for word in words_of(key))
    is_cat = bool(_WHOLE_FILE.match(command_of(call).strip()))
    return is_cat or (kind == "read" and _RANGE_WORDS.isdisjoint(given))


def command_of(call: ToolCall) -> str:
    """The command line, also where it is given as a list of arguments or handed to a shell."""
    command = next(filter(None, map(call.arguments.get, ("command", "cmd", "keystrokes"))), "")
    if not isinstance(command, list):
        return str(command)
    is_script = command[1:2] in (["-c"], ["-lc"]) and len(command) > 2
    return str(command[2]) if is_script else shlex.join(map(str, command))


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
