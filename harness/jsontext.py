"""JSON text to values, and what can be saved of text that breaks off."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

MAX_DEPTH = 100
LONGEST_ESCAPE_CHARACTERS = len(r"\u0000")

# NaN and Infinity are Python's own additions, which a server would refuse.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
# A crash leaves runs of NUL, and joining files leaves byte-order marks.
_PADDING = re.compile(r"[\s\0\ufeff]*")
_SEPARATORS = re.compile(r"[\s,:]*")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def embedded_json(text: str) -> Any:
    """The value of JSON that was stored inside a string, or None if it is not valid."""
    try:
        ((value, _),) = decode(text)
    except (ValueError, RecursionError):
        return None
    return value


def json_at(text: str, position: int) -> tuple[Any, str] | None:
    """The value that starts at a place in other text, and how it is written. None if it is not valid."""
    try:
        return next(decode(text, position), None)
    except (ValueError, RecursionError):
        return None


def decode(text: str, position: int = 0) -> Iterator[tuple[Any, str]]:
    """Each value with its own text. Raises ValueError, or RecursionError past `MAX_DEPTH`."""
    while (start := past_padding(text, position)) < len(text):
        value, position = _DECODER.raw_decode(text, start)
        written = text[start:position]
        if written.count("{") + written.count("[") > MAX_DEPTH:
            _check_depth(value)
        if _ESCAPED_SURROGATE.search(written):
            value = _without_surrogates(value)
        yield value, written


def past_padding(text: str, position: int = 0) -> int:
    return _skip(_PADDING, text, position)


def after_break(line: str, error: ValueError) -> list[tuple[Any, str]]:
    """The whole records that follow a broken one, as when an agent resumes a half-written file."""
    # Inside a string, the error shows only after the next record's `{"`.
    start = line.find('{"', max(getattr(error, "pos", len(line)) - len('{"'), 1))
    try:
        return list(decode(line, start)) if start > 0 else []
    except ValueError:
        return []


def before_cut(text: str, start: int, error: ValueError) -> Any:
    """The whole members of the value at `start`, if `error` shows that it breaks off."""
    if not _is_cut_short(text, error):
        return None
    members = _whole_members(text, start)
    _check_depth(members)
    return _without_surrogates(members)


def _is_cut_short(text: str, error: ValueError) -> bool:
    """By the end of the text, or by a run of NUL, which hides how much was lost."""
    position = getattr(error, "pos", 0)
    reach = position + LONGEST_ESCAPE_CHARACTERS
    return reach >= len(text) or "\0" in text[position : reach + 1] or str(error).startswith("Unterminated")


def _whole_members(text: str, start: int, levels: int = 3) -> Any:
    """Half an item of a list is left out."""
    is_list, position, found = text.startswith("[", start), start + 1, []
    if not levels or not text.startswith(("[", "{"), start):
        return None
    with suppress(ValueError):
        while True:
            position = _skip(_SEPARATORS, text, position)
            value, position = _DECODER.raw_decode(text, position)
            found.append(value)
    if is_list:
        return found
    if len(found) % 2:
        found.append(_whole_members(text, position, levels - 1))
    return {str(key): value for key, value in zip(found[::2], found[1::2], strict=True) if value is not None}


def _without_surrogates(value: Any) -> Any:
    return json.loads(encodable(json.dumps(value, ensure_ascii=False)))


def encodable(text: str) -> str:
    """Agents that cut output inside an emoji record half of it, which no tokenizer or server accepts."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise RecursionError
