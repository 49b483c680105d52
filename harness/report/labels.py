"""Words for conditions, counts and the machine, shared by tables and plots."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from harness.results.rows import ConditionValues
from harness.units import format_bytes

_CATEGORIES = {
    "builtin_tools": "built-in tools",
    "mcp_tools": "MCP tools",
    "template": "template overhead",
    "stand_in": "not recorded",
}


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 40) -> str:
    items = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def value_label(value: int | str | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if type(value) is int else str(value)


def share(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def category_label(category: str) -> str:
    return _CATEGORIES.get(category, category.replace("_", " "))


def condition_label(condition: ConditionValues, axes: Iterable[str]) -> str:
    return ", ".join(f"{axis} = {value_label(condition.get(axis))}" for axis in axes)


def varied_axes(conditions: Sequence[ConditionValues]) -> list[str]:
    axes = dict.fromkeys(axis for condition in conditions for axis in condition)
    return [axis for axis in axes if len({condition.get(axis) for condition in conditions}) > 1]


def merge_alike(
    conditions: Sequence[ConditionValues], results: Sequence[object]
) -> tuple[list[str], list[int]]:
    """The axes that change the result, and the position of the first condition for each mix of them."""

    def first_alike(axes: list[str]) -> list[int]:
        first: dict[tuple[object, ...], int] = {}
        return [first.setdefault(tuple(map(each.get, axes)), i) for i, each in enumerate(conditions)]

    axes = varied_axes(conditions)
    for axis in reversed(axes.copy()):
        others = [other for other in axes if other != axis]
        if all(result == results[first] for result, first in zip(results, first_alike(others), strict=True)):
            axes = others
    return axes, sorted(set(first_alike(axes)))


def source_label(sources: Iterable[object]) -> str | None:
    present = set(sources)
    return " and ".join(source for source in ("measured", "derived") if source in present) or None


def machine_label(info: Mapping[str, Any]) -> str:
    machine = info.get("machine") or {}
    cores, memory_bytes = machine.get("cores"), machine.get("memory_bytes")
    parts = [
        machine.get("chip"),
        cores and counted(cores, "core"),
        memory_bytes and format_bytes(memory_bytes),
        machine.get("os"),
    ]
    return ", ".join(filter(None, parts)) or "an unrecorded machine"


def unfinished_label(info: Mapping[str, Any]) -> str | None:
    status = info.get("status")
    if status == "complete":
        return None
    return f"Unfinished run ({'still running, or killed' if status == 'running' else status})."
