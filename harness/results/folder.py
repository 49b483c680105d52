"""Writing a run folder: one writer at a time, and every finished row on disk at once."""

import errno
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from harness.errors import UserError
from harness.privacy import public_text
from harness.results import files
from harness.results.rows import CellRow, CheckRow, ChoiceRow, RecallRow, RequestRow, Row

LOCAL_RESULTS = Path("results", "local")
LOCK_FILE = ".lock"
DRIFT_WARNING = "Some timings of"
"""How a warning in run.json begins, before the model's name, if the machine's speed moved."""
# What a folder may hold and still count as empty: Finder's file, and ours if killed while starting.
_IGNORED_FILES = {".DS_Store", LOCK_FILE, files.RUN_FILE + files.PARTIAL_SUFFIX}
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode

RowT = TypeVar("RowT", CellRow, RequestRow, CheckRow, ChoiceRow, RecallRow)


class RunFolder:
    """An open run. Get one from `RunFolder.open`."""

    def __init__(self, path: Path, info: files.Record) -> None:
        self.path = path
        self.info = info
        """The content of run.json. Change it with `update`."""
        self._written: set[type[Row]] = set()
        self._repaired: set[str] = set()

    @classmethod
    @contextmanager
    def open(cls, path: Path, identity: Mapping[str, str], info: Mapping[str, Any]) -> Iterator["RunFolder"]:
        """Starts a run or resumes it. On resuming, what run.json already holds wins over `info`."""
        with _saving(path):
            # Checked before the lock too, because taking it would leave a file in someone else's folder.
            _earlier_info(path, identity)
            path.mkdir(parents=True, exist_ok=True)
            lock = _lock(path)
        try:
            own = {"format_version": files.FORMAT_VERSION, "status": "running", "identity": dict(identity)}
            folder = cls(path, own | dict(info) | _earlier_info(path, identity))
            folder.update(**own)
            try:
                yield folder
                folder._drop_replaced()
            except BaseException as error:
                # A full disk must not hide the error that ended the run.
                with suppress(UserError):
                    folder.update(status="failed" if isinstance(error, Exception) else "interrupted")
                raise
            folder.update(status="complete")
        finally:
            lock.release()

    def update(self, **info: Any) -> None:
        self.save_json(files.RUN_FILE, self.info | info)
        self.info |= info

    def save_json(self, name: str, value: object) -> None:
        with _saving(self.path):
            files.write_json(self.path / name, value)

    def load_json(self, name: str) -> Any:
        """None if nothing was saved under that file name."""
        return files.read_json(self.path / name)

    def append(self, *rows: Row) -> None:
        for row_type in dict.fromkeys(type(row) for row in rows):
            self._append_text(row_type.FILE, _lines(_public(row) for row in rows if type(row) is row_type))
            self._written.add(row_type)

    def _append_text(self, name: str, text: str) -> None:
        with _saving(self.path):
            if name not in self._repaired:
                files.repair_last_line(self.path / name)
            # The file is suspect again until this write has finished.
            self._repaired.discard(name)
            with (self.path / name).open("ab") as file:
                file.write(text.encode())
            self._repaired.add(name)

    def rows(self, row_type: type[RowT]) -> list[RowT]:
        """The latest row for each key."""
        known = {field.name for field in fields(row_type)}
        records = files.read_records(self.path, row_type)
        try:
            return [row_type(**{name: record[name] for name in known & record.keys()}) for record in records]
        except TypeError:
            raise files.damaged(self.path / row_type.FILE) from None

    def _drop_replaced(self) -> None:
        """Leave a finished run with one line for each row, so that any JSON Lines reader gets it right."""
        for row_type in self._written:
            records = files.read_records(self.path, row_type)
            with _saving(self.path):
                files.replace_bytes(self.path / row_type.FILE, _lines(records).encode())


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def key_of(row: Row) -> files.Key:
    """Equal for rows that are the same observation."""
    return files.record_key(type(row), vars(row))


def _public(row: Row) -> files.Record:
    """Tools are named by the session. A row's other names are masked before planning, as they are its key."""
    if not isinstance(row, ChoiceRow):
        return vars(row)
    chosen = row.chosen and _public_tool(row.chosen)
    return vars(row) | {"expected": list(map(_public_tool, row.expected)), "chosen": chosen}


def _public_tool(name: str) -> str:
    """Four digits of a hash keep apart tools that are masked alike, and tell nothing of a key."""
    return name if (masked := public_text(name)) == name else f"{masked}-{short_hash(name)[:4]}"


def _lines(records: Iterable[files.Record]) -> str:
    return "".join([_encode(record) + "\n" for record in records])


def check_usable(path: Path) -> files.Record:
    """The run.json to resume from, empty for a new run. Refuses a folder that holds anything else."""
    with _saving(path):
        if path.is_file():
            raise UserError(f"{path} is a file. Choose a folder for --out.")
        info = files.read_info(path)
        if (
            info is None
            and path.is_dir()
            and any(entry.name not in _IGNORED_FILES for entry in path.iterdir())
        ):
            raise UserError(f"{path} is not empty and is not a run folder. Choose another --out.")
    return info or {}


def _earlier_info(path: Path, identity: Mapping[str, str]) -> files.Record:
    if not (info := check_usable(path)):
        return {}
    earlier = info.get("identity", {})
    if changed := [name for name in {**identity, **earlier} if identity.get(name) != earlier.get(name)]:
        raise UserError(
            f"{path} holds a different run (changed: {', '.join(changed)}). Choose another --out."
        )
    return info


def _lock(path: Path) -> BaseFileLock:
    # The kernel holds this lock for the process, so it ends with the process however that dies.
    lock = FileLock(path / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another run is writing to {path}. Wait for it, or choose another --out.") from None
    return lock


@contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UserError(
                f"The disk that holds {path} is full. Free some space, and the same command resumes the run."
            ) from None
        raise UserError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from None
