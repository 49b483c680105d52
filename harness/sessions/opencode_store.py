"""Where OpenCode keeps its sessions: a SQLite database, or in older versions a file for every object."""

import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness.errors import UserError
from harness.jsonfiles import MAX_VALUE_CHARACTERS, JsonFile, files_under
from harness.jsontext import embedded_json
from harness.jsonvalues import Json, as_count, as_object, as_text, dig, records_in
from harness.sessions.model import Session
from harness.sessions.opencode import sessions_of
from harness.sessions.source import Source

_MAGIC = b"SQLite format 3\0"
_WAL_FLAG = slice(18, 19)
_QUERIES = {
    "part": "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id",
    "message": "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id",
    "session_message": "SELECT type, data FROM session_message WHERE session_id = ? ORDER BY seq",
}


def is_database(path: Path) -> bool:
    return _header(path).startswith(_MAGIC)


def _header(path: Path) -> bytes:
    # A pipe can be read only once, and whatever cannot be opened is reported when it is read as JSON.
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_WAL_FLAG.stop)
    return b""


def read_database(source: Source) -> Iterator[list[Session]]:
    """One session at a time, since the database can hold gigabytes."""
    try:
        with _connected(source.path) as database:
            tables = {
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            }
            if "session" not in tables or not tables & _QUERIES.keys():
                return
            listed = database.execute(
                "SELECT id, parent_id FROM session ORDER BY time_created, id"
            ).fetchall()
            for name, parent in listed:
                try:
                    messages = _stored_messages(database, tables, name, source)
                except sqlite3.DatabaseError:
                    source.gaps["session(s) whose rows are damaged"] += 1
                else:
                    yield sessions_of(messages, source, subagent=bool(parent))
    except (sqlite3.Error, OSError) as error:
        raise UserError(
            f"The database cannot be read ({error}). Use the output of `opencode export`."
        ) from None


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    """Even `mode=ro` makes a write-ahead log and its index where there are none, and writes to the index."""
    path = path.resolve()
    log, index = (path.with_name(path.name + suffix) for suffix in ("-wal", "-shm"))
    with ExitStack() as stack:
        if _header(path)[_WAL_FLAG] != b"\2":
            options = "mode=ro"
        elif not log.exists():
            options = "immutable=1"
        elif index.exists():
            options = "mode=ro&readonly_shm=1"
        else:
            # A log that was copied without its index can be read only where one can be made.
            folder = Path(stack.enter_context(TemporaryDirectory()))
            shutil.copyfile(log, folder / log.name)
            path, options = shutil.copyfile(path, folder / path.name), "mode=ro"
        database = stack.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)))
        database.text_factory = lambda data: data.decode(errors="replace")
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_CHARACTERS)
        yield database


def _stored_messages(database: sqlite3.Connection, tables: set[str], name: Any, source: Source) -> list[Json]:
    def rows(table: str) -> Iterator[tuple[Any, Json]]:
        for key, data in database.execute(_QUERIES[table], (name,)) if table in tables else ():
            if value := as_object(embedded_json(as_text(data))):
                yield key, value
            else:
                source.lost_lines += 1

    # Messages first, so that one which OpenCode adds meanwhile is not read without its parts.
    messages = list(rows("message"))
    parts = defaultdict(list)
    for key, part in rows("part"):
        parts[key].append(part)
    if not messages:
        return [message | {"type": kind} for kind, message in rows("session_message")]
    return [{"info": info | {"id": key}, "parts": parts[key]} for key, info in messages]


def is_file_store(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in ("session", "message", "part"))


def recognises(head: list[Json]) -> bool:
    """A session's own file in the older store."""
    return any(record.keys() >= {"id", "projectID", "time"} for record in head)


def read(source: Source) -> Iterator[list[Session]]:
    store = source.path.absolute().parent.parent.parent

    def objects(kind: str, owner: Json) -> Iterator[Json]:
        # The id names a folder, so it must not be able to name one elsewhere.
        if re.fullmatch(r"[\w-]{1,200}", name := as_text(owner.get("id"))):
            for path in files_under(store / kind / name, (".json",)):
                file = JsonFile(path)
                try:
                    values = list(file)
                except UserError:
                    values = []
                source.lost_lines += file.skipped_lines or not values
                yield from records_in(values)

    for session in source.records():
        infos = sorted(objects("message", session), key=lambda info: as_count(dig(info, "time", "created")))
        messages = ({"info": info, "parts": list(objects("part", info))} for info in infos)
        yield sessions_of(messages, source, subagent=bool(session.get("parentID")))
