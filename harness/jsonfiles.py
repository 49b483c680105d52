"""The one place that reads users' JSON and JSON Lines, plain or packed with Zstandard."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from harness.errors import UserError

MAX_FILE_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_PACKING_RATIO = 5000
MAX_VALUE_CHARACTERS = 256 * 2**20
"""For one line, or one document spread over lines: each is held in memory whole."""
MAX_DEPTH = 100

Json = dict[str, Any]

# NaN and Infinity are Python's own additions, which a server would refuse.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
# A crash leaves runs of NUL, and joining files leaves byte-order marks.
_PADDING = re.compile(r"[\s\0\ufeff]*")
_SEPARATORS = re.compile(r"[\s,:]*")
# Not just any bracket, since a program's messages can start with one: "[INFO] ...".
_OPENING = re.compile(r'\A[\s\0\ufeff]*\[\s*(?:[\[\]{"]|\Z)|\{\s*(?:["}]|\Z)')
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_PREFACE_LINES = 100
_LONGEST_TOKEN = len(r"\u0000")
_CHUNK_BYTES = 2**20


class LimitError(UserError):
    """Input past a stated limit."""


class JsonFile:
    """The top-level values of a JSON or JSON Lines file, read one at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped_lines = 0
        """Broken lines met so far. The lost end of a file that was cut short counts as one."""

    def __iter__(self) -> Iterator[Any]:
        try:
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise LimitError(f"{self.path} is over {MAX_FILE_BYTES >> 30} GiB. Split it.")
            yield from self._values(self._lines())
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None
        except RecursionError:
            raise LimitError(
                f"{self.path} is nested over {MAX_DEPTH} levels deep. Remove that record."
            ) from None

    def _lines(self) -> Iterator[str]:
        # Invalid bytes are judged later, since a half-written line can end inside a character.
        if self.path.suffix.lower() != ".zst":
            with self.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                yield from self._bounded_lines(file)
            return
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        most_bytes = min(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * self.path.stat().st_size)
        # Unpacking is quick and parsing is not, so the size is settled first.
        unpacked_bytes = 0
        with zstd.open(self.path) as packed, suppress(EOFError, zstd.ZstdError):
            while chunk := packed.read1(_CHUNK_BYTES):
                unpacked_bytes += len(chunk)
                if unpacked_bytes > most_bytes:
                    raise LimitError(
                        f"{self.path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB or "
                        f"{MAX_PACKING_RATIO:,} times its size. Unpack it with zstd -d."
                    )
        with zstd.open(self.path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            try:
                yield from self._bounded_lines(file)
            except (EOFError, zstd.ZstdError):
                if not unpacked_bytes:
                    raise UserError(f"{self.path} cannot be unpacked. Check it with zstd -t.") from None
                self.skipped_lines += 1

    def _bounded_lines(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(MAX_VALUE_CHARACTERS + 1):
            self._check_length(len(line))
            yield line

    def _values(self, lines: Iterator[str]) -> Iterator[Any]:
        first = self._first_line(lines)
        if _is_whole(first):
            return self._line_values(chain([first], lines))
        # The lines after a broken first one tell JSON Lines from one document spread over lines.
        head = [first, *islice(lines, _PREFACE_LINES)]
        filled = [line for line in head[1:] if not _PADDING.fullmatch(line)]
        records = sum(line[0] == "{" and line.rstrip()[-1] != "," and _is_whole(line) for line in filled)
        if 2 * records >= max(len(filled), 1) and not filled[-1].startswith(("]", "}")):
            return self._line_values(chain(head, lines))
        return self._document_values(chain(head, lines))

    def _first_line(self, lines: Iterator[str]) -> str:
        """From where the JSON starts. An export can open with the program's own messages."""
        preface = 0
        for line in lines:
            if opening := _OPENING.search(line):
                self.skipped_lines += preface
                # Quotes before it show the rest of a record, rather than a message.
                return line if '"' in line[: opening.start()] else line[opening.start() :]
            self._check_encoding(line)
            preface += not _PADDING.fullmatch(line)
            if preface > _PREFACE_LINES:
                break
        if preface:
            raise UserError(f"{self.path} is not valid JSON. Mend it or name another.")
        return ""

    def _line_values(self, lines: Iterable[str]) -> Iterator[Any]:
        for line in lines:
            try:
                for value, text in _decode(line):
                    self._check_encoding(text)
                    yield value
            except ValueError as error:
                self.skipped_lines += 1
                for value, text in _after_break(line, error):
                    self._check_encoding(text)
                    yield value

    def _document_values(self, lines: Iterable[str]) -> Iterator[Any]:
        parts, length = [], 0
        for line in lines:
            parts.append(line)
            length += len(line)
            self._check_length(length)
        whole, end = "".join(parts).rstrip("\0 \n"), 0
        parts.clear()
        try:
            for value, text in _decode(whole):
                self._check_encoding(text)
                end = _skip(_PADDING, whole, end) + len(text)
                yield value
        except ValueError as error:
            if _is_cut_short(whole, error) and (kept := _before_cut(whole, _skip(_PADDING, whole, end))):
                kept_text = json.dumps(kept, ensure_ascii=False)
                yield from self._line_values([_SURROGATE.sub("\ufffd", kept_text)])
            elif recovered := [] if "\n" in whole else _after_break(whole, error):
                yield from self._line_values(text for _, text in recovered)
            elif not end:
                self._check_encoding(whole[:-_LONGEST_TOKEN])
                raise UserError(
                    f"{self.path} is not valid JSON ({error}). Mend it or name another."
                ) from None
            self.skipped_lines += 1

    def _check_length(self, characters: int) -> None:
        if characters > MAX_VALUE_CHARACTERS:
            raise LimitError(
                f"{self.path} holds a JSON value over {MAX_VALUE_CHARACTERS >> 20} MiB. "
                "Save it as JSON Lines, one record a line."
            )

    def _check_encoding(self, text: str) -> None:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UserError(f"{self.path} is not UTF-8 text. Save it as UTF-8 JSON.") from None


def embedded_json(text: str) -> Any:
    """The value of JSON that was stored inside a string, or None if it is not valid."""
    try:
        ((value, _),) = _decode(text)
    except (ValueError, RecursionError):
        return None
    return value


def json_at(text: str, position: int) -> tuple[Any, str] | None:
    """The value that starts at a place in other text, and how it is written. None if it is not valid."""
    try:
        return next(_decode(text, position), None)
    except (ValueError, RecursionError):
        return None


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


def as_texts(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def dig(value: Any, *keys: str) -> Any:
    """What nested objects hold under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def total(value: Any, *keys: str) -> int | None:
    """The sum of an object's counts under these keys. None for zero, which is how agents say unknown."""
    return sum(as_count(dig(value, key)) for key in keys) or None


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files with one of these suffixes, at any depth. `a.json` comes before the folder `a`."""
    wanted = tuple(suffixes)
    # The "._" files that macOS leaves on other file systems have the suffix but are not JSON.
    found = (path for path in folder.rglob("[!.]*") if path.name.lower().endswith(wanted))
    return sorted((path for path in found if path.is_file()), key=str)


def _is_whole(line: str) -> bool:
    try:
        return isinstance(next(_decode(line), (None,))[0], dict | list)
    except ValueError:
        return False


def _decode(text: str, position: int = 0) -> Iterator[tuple[Any, str]]:
    """Each value with its own text."""
    while (start := _skip(_PADDING, text, position)) < len(text):
        value, position = _DECODER.raw_decode(text, start)
        written = text[start:position]
        if written.count("{") + written.count("[") > MAX_DEPTH:
            _check_depth(value)
        if _ESCAPED_SURROGATE.search(written):
            # Half of a pair cannot be encoded, so no tokenizer or server would take it.
            value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
        yield value, written


def _after_break(line: str, error: ValueError) -> list[tuple[Any, str]]:
    """The whole records that follow a broken one, as when an agent resumes a half-written file."""
    # Inside a string, the error shows only after the next record's `{"`.
    start = line.find('{"', max(getattr(error, "pos", len(line)) - len('{"'), 1))
    try:
        return list(_decode(line, start)) if start > 0 else []
    except ValueError:
        return []


def _is_cut_short(text: str, error: ValueError) -> bool:
    """By the end of the text, or by a run of NUL, which hides how much was lost."""
    position = getattr(error, "pos", 0)
    is_at_end = (
        position >= len(text) - _LONGEST_TOKEN or "\0" in text[position : position + _LONGEST_TOKEN + 1]
    )
    return is_at_end or str(error).startswith("Unterminated")


def _before_cut(text: str, start: int, levels: int = 3) -> Any:
    """The whole members of a value that breaks off. Half an item of a list is left out."""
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
        found.append(_before_cut(text, position, levels - 1))
    return {str(key): value for key, value in zip(found[::2], found[1::2], strict=True) if value is not None}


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
