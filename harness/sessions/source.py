"""A file that is being read as sessions."""

from collections import Counter
from collections.abc import Iterator, Sized
from itertools import chain, islice
from pathlib import Path
from typing import Any

from harness.jsonfiles import JsonFile
from harness.jsonvalues import Json, records_in

_HEAD_VALUES = 50


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.head: list[Json] = []
        """The first records, by which the format is told."""
        self.gaps: Counter[str] = Counter()
        """What else could not be read, such as "attachment(s) that are missing", and how often."""
        self.lost_lines = 0
        """Broken rows, and broken lines of the files that belong with this one."""
        self._file = JsonFile(path)
        self._values: Iterator[Any] = iter(())

    def open(self) -> bool:
        """Reads the head. False if the file is empty."""
        values = iter(self._file)
        first = list(islice(values, _HEAD_VALUES))
        self.head = list(chain.from_iterable(map(records_in, first)))
        self._values = chain(iter(first), values)
        return bool(first)

    def values(self) -> Iterator[Any]:
        """Can be read once."""
        self.head = []
        return self._values

    def records(self) -> Iterator[Json]:
        return chain.from_iterable(map(records_in, self.values()))

    @property
    def skipped_lines(self) -> int:
        return self._file.skipped_lines + self.lost_lines

    def note_unknown(self, number: int = 1) -> None:
        self.gaps["record(s) of an unknown kind"] += number

    def note_orphans(self, orphans: Sized) -> None:
        # A skipped line is already reported, and orphans its child.
        self.gaps["parent record(s) that are missing or in a cycle"] += max(
            len(orphans) - self.skipped_lines, 0
        )
