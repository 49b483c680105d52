"""Names, and a scenario's axes, as a reader of a plot would say them."""

from collections.abc import Iterable

from harness.report.labels import counted, value_label
from harness.results.rows import ConditionValues
from harness.units import printable

_TITLES = {
    "preamble_tokens": "Preamble (tokens)",
    "reserve_tokens": "Reserve (tokens)",
    "fill_tokens": "Filler (tokens)",
    "tool_count": "Tools offered",
    "duplicate_tools": "Twins added",
    "kv_bits": "KV cache (bits)",
}
_COUNTS = {"tool_count": "tool", "duplicate_tools": "twin"}
_PHRASES = {
    "preamble_tokens": "preamble {}",
    "reserve_tokens": "reserve {}",
    "fill_tokens": "filler {}",
    "cache": "cache {}",
    "against": "vs {}",
    "variant": "{}",
    "twin_kind": "{}",
    "twin_placement": "{}",
}


def short(text: str, limit: int = 40) -> str:
    """Keeps both ends of a long name, since names often differ only at the end."""
    text = printable(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"


def axis_title(axis: str) -> str:
    return _TITLES.get(axis, axis.replace("_", " ").capitalize())


def phrase(condition: ConditionValues, axes: Iterable[str]) -> str:
    """An axis that the condition lacks has no effect on it, and is left out."""
    return ", ".join(_phrase(axis, condition[axis]) for axis in axes if axis in condition)


def _phrase(axis: str, value: int | str) -> str:
    if axis in _COUNTS and isinstance(value, int):
        return counted(value, _COUNTS[axis])
    text = short(value_label(value), 34)
    return _PHRASES[axis].format(text) if axis in _PHRASES else f"{axis.replace('_', ' ')} = {text}"
