"""The files of a run folder: JSON replaced atomically, and JSON Lines that grow as rows finish."""

import codecs
import json
import os
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from harness.errors import UserError
from harness.results.rows import OPTIONAL_KEYS, Row

FORMAT_VERSION = 1
RUN_FILE = "run.json"
PARTIAL_SUFFIX = ".partial"

Record = dict[str, Any]
Key = tuple[Hashable, ...]


def record_key(row_type: type[Row], record: Mapping[str, Any]) -> Key:
    """What makes two rows the same observation. The order of a condition's axes does not matter."""
    parts = [record.get(name) if name in OPTIONAL_KEYS else record[name] for name in row_type.KEY]
    parts[row_type.KEY.index("condition")] = frozenset(record["condition"].items())
    return tuple(parts)


def _read_bytes(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(place: object, error: OSError) -> UserError:
    return UserError(f"Cannot read {place}: {error.strerror}. Check the path and its permissions.")


def damaged(place: object) -> UserError:
    return UserError(f"{place} is damaged. Restore it, or run again with another --out.")


def read_json(path: Path) -> Any:
    content = _read_bytes(path)
    try:
        return None if content is None else json.loads(content)
    except (ValueError, RecursionError):
        raise damaged(path) from None


def write_json(path: Path, value: object) -> None:
    replace_bytes(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def replace_bytes(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            # Otherwise a power cut can keep the rename and lose the content.
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_info(folder: Path) -> Record | None:
    """The content of run.json, or None where the folder has none."""
    path = folder / RUN_FILE
    info = read_json(path)
    if info is None:
        return None
    if not isinstance(info, dict) or not isinstance(info.get("format_version"), int):
        raise UserError(f"{path} was not written by preamble-bench. Choose another folder.")
    if info["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{folder} has format version {info['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade preamble-bench."
        )
    return info


def _whole_lines(content: bytes) -> bytes:
    """Drops a last line that a crash cut short. No proper prefix of a JSON object is valid JSON."""
    end = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
    try:
        json.loads(content[end:])
    except (ValueError, RecursionError):
        return content[:end]
    return content + b"\n"


def _parse(line: bytes) -> Any:
    # The quick parser refuses half a surrogate pair, which a name can hold.
    return json.loads(line) if b"\\ud" in line else from_json(line)


def keyed_records(folder: Path, row_type: type[Row]) -> Iterator[tuple[Key, Record]]:
    """Every record in the file's order, those that a later one replaces included."""
    path = folder / row_type.FILE
    lines = _whole_lines(_read_bytes(path) or b"").removeprefix(codecs.BOM_UTF8).splitlines()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            record = _parse(line)
            key = record_key(row_type, record)
            hash(key)  # A list or an object in a name's place fails here, where the line is known.
        except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
            raise damaged(f"Line {number} of {path}") from None
        yield key, record


def read_records(folder: Path, row_type: type[Row]) -> list[Record]:
    """The latest record for each key, in the order in which the keys first appeared."""
    return list(dict(keyed_records(folder, row_type)).values())


def repair_last_line(path: Path) -> None:
    """Makes the file end at a line's end, so that the next row does not join a torn one."""
    content = _read_bytes(path) or b""
    whole = _whole_lines(content)
    if len(whole) != len(content):
        with path.open("ab") as file:
            file.truncate(min(len(whole), len(content)))
            file.write(whole[len(content) :])
