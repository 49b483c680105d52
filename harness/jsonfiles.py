"""The one place that reads users' JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from harness.errors import UserError

MAX_FILE_BYTES = 8 * 2**30
MAX_VALUE_CHARACTERS = 256 * 2**20
"""For one line, or one document spread over lines: each is held in memory whole."""
MAX_DEPTH = 100

Json = dict[str, Any]

# NaN and Infinity are Python's own additions, which a server would refuse.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
# A crash leaves runs of NUL, and joining files leaves byte-order marks.
_PADDING = re.compile(r"[\s\0\ufeff]*")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class LimitError(UserError):
    """Input past a stated limit. A search of a folder reports it instead of passing over the file."""


class JsonFile:
    """The top-level values of a JSON or JSON Lines file, read one at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped_lines = 0
        """Broken lines met so far."""

    def __iter__(self) -> Iterator[Any]:
        try:
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise LimitError(f"{self.path} is over {MAX_FILE_BYTES >> 30} GiB. Split it.")
            # Invalid bytes are judged later, since a half-written line can end inside a character.
            with self.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                yield from self._values(self._lines(file))
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None
        except RecursionError:
            raise LimitError(
                f"{self.path} is nested over {MAX_DEPTH} levels deep. Remove that record."
            ) from None

    def _lines(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(MAX_VALUE_CHARACTERS + 1):
            self._check_length(len(line))
            yield line

    def _values(self, lines: Iterator[str]) -> Iterator[Any]:
        head, filled = [], []
        for line in lines:
            head.append(line)
            if not _PADDING.fullmatch(line):
                filled.append(line.rstrip())
            if len(filled) == 2:
                break
        first, second = [*filled, "", ""][:2]
        lines = chain(head, lines)
        # The second line settles it where the first is broken, rather than left open.
        if _is_whole(first) or (not first.endswith(("[", ",", ":")) and _is_whole(second)):
            yield from self._line_values(lines)
        else:
            yield from self._document_values(lines)

    def _line_values(self, lines: Iterable[str]) -> Iterator[Any]:
        for line in lines:
            try:
                for value in _decode(line):
                    self._check_encoding(line)
                    yield value
            except ValueError:
                self.skipped_lines += 1

    def _document_values(self, lines: Iterable[str]) -> list[Any]:
        parts, length = [], 0
        for line in lines:
            parts.append(line)
            length += len(line)
            self._check_length(length)
        text = "".join(parts)
        self._check_encoding(text)
        try:
            return list(_decode(text))
        except ValueError as error:
            raise UserError(f"{self.path} is not valid JSON ({error}). Mend it or name another.") from None

    def _check_length(self, characters: int) -> None:
        if characters > MAX_VALUE_CHARACTERS:
            raise LimitError(
                f"{self.path} holds a JSON value over {MAX_VALUE_CHARACTERS >> 20} MiB. "
                "Save it as JSON Lines, one record a line."
            )

    def _check_encoding(self, text: str) -> None:
        if not text.isascii() and _SURROGATE.search(text):
            raise UserError(f"{self.path} is not UTF-8 text. Save it as UTF-8 JSON.")


def embedded_json(text: str) -> Any:
    """The value of JSON that was stored inside a string, or None if it is not valid."""
    try:
        (value,) = _decode(text)
    except (ValueError, RecursionError):
        return None
    return value


def records_in(value: Any) -> list[Json]:
    """The objects in a list, or the one object."""
    return as_objects(value if isinstance(value, list) else [value])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int:
    return value if isinstance(value, int) and value > 0 else 0


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _is_whole(line: str) -> bool:
    try:
        return isinstance(next(_decode(line), None), dict | list)
    except ValueError:
        return False


def _decode(text: str) -> Iterator[Any]:
    position = 0
    while (start := _skip_padding(text, position)) < len(text):
        value, position = _DECODER.raw_decode(text, start)
        _check_depth(value)
        if _ESCAPED_SURROGATE.search(text, start, position):
            # Half of a pair cannot be encoded, so no tokenizer or server would take it.
            value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
        yield value


def _skip_padding(text: str, position: int) -> int:
    match = _PADDING.match(text, position)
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


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files with one of these suffixes, at any depth, in a fixed order."""
    wanted = set(suffixes)
    # The "._" files that macOS leaves on other file systems have the suffix but are not JSON.
    found = (path for path in folder.rglob("[!.]*") if path.suffix.lower() in wanted)
    return sorted(path for path in found if path.is_file())
