"""The one place that finds and reads users' JSON and JSON Lines files, plain or packed with Zstandard."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from harness.errors import UserError
from harness.jsontext import (
    LONGEST_ESCAPE_CHARACTERS,
    MAX_DEPTH,
    after_break,
    before_cut,
    decode,
    past_padding,
)

MAX_FILE_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_PACKING_RATIO = 5000
MAX_VALUE_CHARACTERS = 256 * 2**20
"""For one line, or one document spread over lines: each is held in memory whole."""

# Not just any bracket, since a program's messages can start with one: "[INFO] ...".
_OPENING = re.compile(r'\A[\s\0\ufeff]*\[\s*(?:[\[\]{"]|\Z)|\{\s*(?:["}]|\Z)')
_PREFACE_LINES = 100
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
        filled = [line for line in head[1:] if _is_filled(line)]
        records = sum(line[0] == "{" and line.rstrip()[-1] != "," and _is_whole(line) for line in filled)
        if 2 * records >= max(len(filled), 1) and not filled[-1].startswith(("]", "}")):
            return self._line_values(chain(head, lines))
        return self._document_values(chain(head, lines))

    def _first_line(self, lines: Iterator[str]) -> str:
        """From where the JSON starts. An export can open with the program's own messages."""
        preface_lines = 0
        for line in lines:
            if opening := _OPENING.search(line):
                self.skipped_lines += preface_lines
                # Quotes before it show the rest of a record, rather than a message.
                return line if '"' in line[: opening.start()] else line[opening.start() :]
            self._check_encoding(line)
            preface_lines += _is_filled(line)
            if preface_lines > _PREFACE_LINES:
                break
        if preface_lines:
            raise UserError(f"{self.path} is not valid JSON. Mend it or name another.")
        return ""

    def _line_values(self, lines: Iterable[str]) -> Iterator[Any]:
        for line in lines:
            try:
                yield from self._checked(decode(line))
            except ValueError as error:
                self.skipped_lines += 1
                yield from self._checked(after_break(line, error))

    def _document_values(self, lines: Iterable[str]) -> Iterator[Any]:
        parts, characters = [], 0
        for line in lines:
            parts.append(line)
            characters += len(line)
            self._check_length(characters)
        whole, end = "".join(parts).rstrip("\0 \n"), 0
        parts.clear()
        try:
            for value, text in decode(whole):
                self._check_encoding(text)
                end = past_padding(whole, end) + len(text)
                yield value
        except ValueError as error:
            if kept := before_cut(whole, past_padding(whole, end), error):
                yield kept
            elif recovered := [] if "\n" in whole else after_break(whole, error):
                yield from self._checked(recovered)
            elif not end:
                self._check_encoding(whole[:-LONGEST_ESCAPE_CHARACTERS])
                raise UserError(
                    f"{self.path} is not valid JSON ({error}). Mend it or name another."
                ) from None
            self.skipped_lines += 1

    def _checked(self, decoded: Iterable[tuple[Any, str]]) -> Iterator[Any]:
        for value, text in decoded:
            self._check_encoding(text)
            yield value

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


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files with one of these suffixes, at any depth. `a.json` comes before the folder `a`."""
    wanted = tuple(suffixes)
    # The "._" files that macOS leaves on other file systems have the suffix but are not JSON.
    found = (path for path in folder.rglob("[!.]*") if path.name.lower().endswith(wanted))
    return sorted((path for path in found if path.is_file()), key=str)


def _is_filled(line: str) -> bool:
    return past_padding(line) < len(line)


def _is_whole(line: str) -> bool:
    try:
        return isinstance(next(decode(line), (None,))[0], dict | list)
    except ValueError:
        return False
