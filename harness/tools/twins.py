"""Twins: second tools that do the same job under other names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice

from harness.tools.definition import Tool

# The names that extension packages tend to give the common built-in jobs.
_OTHER_NAMES = {
    "bash": ("run_command", "shell_exec"),
    "read": ("read_file", "open_file"),
    "edit": ("edit_file", "patch_file"),
    "write": ("write_file", "save_file"),
    "grep": ("search_files", "search_text"),
    "find": ("find_files", "glob_files"),
    "ls": ("list_directory", "list_files"),
}


def make_twins(originals: Sequence[Tool], number: int, taken: Sequence[Tool]) -> tuple[Tool, ...]:
    """`number` renamed copies of the originals, in order, going round again if there are too few."""
    used = {tool.name for tool in taken}
    twins = []
    for original in islice(cycle(originals), number):
        name = next(name for name in _names_for(original.name) if name not in used)
        used.add(name)
        twins.append(replace(original, name=name, category="custom_tools", twin_of=original.name))
    return tuple(twins)


def _names_for(name: str) -> Iterator[str]:
    yield from _OTHER_NAMES.get(name.lower(), ())
    yield f"workspace_{name}"
    yield from (f"{name}_{number}" for number in count(2))
