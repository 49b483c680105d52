"""Finds the tools in a list that do the same job."""

from collections.abc import Sequence

from harness.tools.definition import Tool
from harness.tools.jobs import job_of


def find_twins(tools: Sequence[Tool]) -> list[tuple[Tool, ...]]:
    """Groups of tools that do the same job, in list order."""
    jobs = {name: job for tool in tools if (job := job_of(tool)) for name in (tool.name, *job.twin_names)}
    groups: dict[object, list[Tool]] = {}
    for tool in tools:
        groups.setdefault(jobs.get(tool.name) or tool.description or tool, []).append(tool)
    return [tuple(group) for group in groups.values() if len(group) > 1]
