"""Fewer items and fewer fields in a result that is JSON."""

import json
import re
from typing import Any

from harness.context.condition import Condition
from harness.jsontext import embedded_json
from harness.sessions.model import ToolCall
from harness.tools.names import words_of

# What people pick when they name a record's few useful fields, the likeliest first.
_USUAL = (
    "error", "number", "key", "name", "title", "status", "state", "conclusion", "message", "summary", "path",
    "id", "text", "content", "body", "description", "type", "value",
)  # fmt: skip
_LINK = re.compile(r"https?://")


def narrowed(call: ToolCall, text: str, condition: Condition) -> str | None:
    """None if the result is not a JSON object or array."""
    if not isinstance(value := embedded_json(text), dict | list):
        return None
    narrower = _Narrower(call, condition)
    value = narrower.narrow(value, is_record=False)
    left_out = [f"{count} {noun}" for noun, count in narrower.left_out.items() if count]
    if not left_out:
        return text
    # In the result's own layout, so that no saving comes from white space.
    indent = re.match(r"\s*[\[{]\r?\n([ \t]*)", text)
    separators = None if '": ' in text else (",", ":")
    written = json.dumps(value, ensure_ascii=False, indent=indent and indent[1], separators=separators)
    return f"{written}\n[Left out: {' and '.join(left_out)}.]"


class _Narrower:
    def __init__(self, call: ToolCall, condition: Condition) -> None:
        self._condition = condition
        self._named = {name.lower() for name in condition.kept_fields}
        self._asked = {word for key in call.arguments for word in words_of(key)}
        self.left_out = {"items": 0, "fields": 0}

    def narrow(self, value: Any, is_record: bool) -> Any:
        """An object outside any list is an envelope if it holds a list of records, and keeps its fields."""
        if isinstance(value, list):
            items = value if is_record else value[: self._condition.result_items]
            self.left_out["items"] += len(value) - len(items)
            return [self.narrow(item, True) for item in items]
        if not isinstance(value, dict):
            return value
        is_record = is_record or not _is_envelope(value)
        kept = self._fields(value) if is_record else set(value)
        self.left_out["fields"] += len(value) - len(kept)
        return {key: self.narrow(field, is_record) for key, field in value.items() if key in kept}

    def _fields(self, record: dict[str, Any]) -> set[str]:
        if limit := self._condition.result_fields:
            return set(sorted(record, key=lambda key: self._rank(key, record[key]))[:limit])
        return {key for key in record if key.lower() in self._named} or set(record)

    def _rank(self, key: str, value: Any) -> tuple[bool, bool, int, bool, bool]:
        name = key.lower()
        return (
            name not in self._named,
            value in (None, "", [], {}),
            _USUAL.index(name) if name in _USUAL else len(_USUAL),
            name not in self._asked,
            isinstance(value, dict | list) or bool(_LINK.match(str(value))),
        )


def _is_envelope(value: dict[str, Any]) -> bool:
    """A record may hold lists too, such as its labels, but it has a name or a number of its own."""
    if len(value) == 1:
        return isinstance(next(iter(value.values())), dict | list)
    holds_records = any(isinstance(v, list) and v and isinstance(v[0], dict) for v in value.values())
    return holds_records and value.keys().isdisjoint(("id", "number", "key", "name", "title"))
