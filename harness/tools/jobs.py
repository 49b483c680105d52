"""The jobs that every coding agent has a tool for, and the wording that twins of them are given."""

import re
from dataclasses import dataclass

from harness.tools.definition import Tool


@dataclass(frozen=True)
class Job:
    known_as: tuple[str, ...]
    """What pi, Claude Code, Codex, OpenCode and gptme call it."""
    subject: str
    """A pattern that such a tool's definition matches, which a database's `find` does not."""
    twin_names: tuple[str, ...]
    """What extension packages tend to call it."""
    near_miss_suffix: str
    near_miss: str
    near_miss_verb: str


_JOBS = (
    Job(
        ("read", "read_file"),
        "file|path",
        ("read_file", "open_file"),
        "size",
        "Count the bytes of a text file or of its lines, without showing any contents.",
        "count",
    ),
    Job(
        ("bash", "shell", "shell_command", "exec_command"),
        "command|cmd|shell",
        ("run_command", "shell_exec"),
        "syntax",
        "Check the syntax of a shell command without running it, and return only valid or invalid.",
        "check",
    ),
    Job(
        ("edit", "patch", "apply_patch"),
        "file",
        ("edit_file", "patch_file"),
        "size",
        "Count the characters that replacing a piece of text would add, leaving the file unchanged.",
        "measure",
    ),
    Job(
        ("write", "save"),
        "file|path",
        ("write_file", "save_file"),
        "quota",
        "Check that the disk has room for a file with the given content; writes nothing.",
        "check",
    ),
    Job(
        ("grep", "grep_files"),
        "file|path",
        ("search_files", "search_text"),
        "syntax",
        "Check a regular expression's syntax; searches no files.",
        "check",
    ),
    Job(
        ("find", "glob"),
        "file|path",
        ("find_files", "glob_files"),
        "syntax",
        "Check a glob's syntax; finds no files.",
        "check",
    ),
    Job(
        ("ls", "list", "list_dir"),
        "director|folder|path",
        ("list_directory", "list_files"),
        "owner",
        "Show a directory's owner, not its entries.",
        "check",
    ),
)
_BY_NAME = {name: job for job in _JOBS for name in job.known_as}


def job_of(tool: Tool) -> Job | None:
    job = _BY_NAME.get(tool.name.lower())
    return job if job and re.search(job.subject, f"{tool.description} {tool.parameters}", re.I) else None
