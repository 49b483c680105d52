import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from harness.errors import UserError
from harness.sessions.reading import read_sessions
from harness.sessions.thread import CLEARED
from tests.sessions.builders import FIXTURES, chained, exported, read, read_noting, records_of, texts, write

SCHEMA = """
CREATE TABLE session (id, parent_id, time_created);
CREATE TABLE message (id, session_id, time_created, data);
CREATE TABLE part (id, message_id, session_id, data);
"""


@pytest.fixture
def messages():
    return records_of("opencode.json")[0]["messages"]


def read_export(tmp_path, messages):
    return read(tmp_path, [{"info": {"id": "s"}, "messages": messages}])[0]


def message(role, text, time, **info):
    return {
        "info": {"role": role, "time": {"created": time}} | info,
        "parts": [{"type": "text", "text": text}],
    }


def store(database, name, messages, parent=None):
    database.execute("INSERT INTO session VALUES (?, ?, 0)", (name, parent))
    for number, each in enumerate(messages):
        key = f"{name}{number}"
        database.execute(
            "INSERT INTO message VALUES (?, ?, ?, ?)", (key, name, number, json.dumps(each["info"]))
        )
        rows = [(index, key, name, json.dumps(part)) for index, part in enumerate(each["parts"])]
        database.executemany("INSERT INTO part VALUES (?, ?, ?, ?)", rows)
    database.commit()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_compaction_keeps_its_tail_after_the_summary(tmp_path, messages):
    request = {"info": {"role": "user"}, "parts": [{"type": "compaction", "tail_start_id": "a3"}]}
    later = [
        request,
        message("assistant", "S", 50, summary=True),
        message("user", "e", 51),
        message("assistant", "f", 52),
    ]
    session = read_export(tmp_path, messages + later)
    last = session.requests[-1]
    assert texts(last.messages) == ["What did we do so far?", "S", "Added.", "e"]
    assert (len(session.requests), last.compaction.summary, len(last.compaction.dropped)) == (5, "S", 8)
    assert texts(chained(session))[-3:] == ["Added.", "e", "f"]


def test_a_pruned_result_is_sent_in_full_until_then(tmp_path, messages):
    messages[1]["parts"][3]["state"]["time"] = {"compacted": 15}
    sent = [request.messages[2].text for request in read_export(tmp_path, messages).requests[1:]]
    assert sent == ["all: café", CLEARED, CLEARED]


def test_a_failed_reply_is_left_out_but_its_calls_count(tmp_path, messages):
    messages[1]["info"]["error"] = {"name": "APIError"}
    session = read_export(tmp_path, messages)
    assert (session.requests[0].reply, len(session.requests[1].messages)) == (None, 1)
    assert session.tool_calls == {"bash": 3}


def test_version_2_messages(tmp_path):
    tool = {
        "type": "tool",
        "id": "1",
        "name": "glob",
        "state": {"status": "error", "error": {"message": "no"}},
    }
    answer = {"type": "assistant", "content": [{"type": "text", "text": "c"}]}
    flat = [{"type": "user", "text": "a"}, {"type": "assistant", "content": [tool]}, answer]
    session = read_export(
        tmp_path, [*flat, {"type": "compaction", "summary": "S"}, {"type": "user", "text": "d"}, answer]
    )
    assert texts(chained(session)) == ["a", "", "no", "c", "d", "c"]
    assert (session.tool_calls, session.requests[-1].compaction.summary) == ({"glob": 1}, "S")


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_database_has_forks_sub_agents_and_broken_rows(tmp_path, messages, journal):
    with closing(sqlite3.connect(tmp_path / "open code?.db")) as database:
        database.executescript(
            f"PRAGMA journal_mode = {journal}; {SCHEMA} INSERT INTO part VALUES (9, 'a0', 'a', '{{');"
        )
        store(database, "a", messages)
        store(database, "b", [*messages, message("user", "e", 50), message("assistant", "f", 51)])
        store(database, "c", [message("user", "look", 60), message("assistant", "seen", 61)], parent="a")
    before = contents(tmp_path)
    sessions, _ = read_noting(tmp_path)
    outline = [(len(s.requests), s.tool_calls.total(), s.subagent, s.skipped_lines) for s in sessions]
    assert outline == [(4, 3, False, 1), (1, 0, False, 0), (1, 0, True, 0)]
    assert exported(sessions[:1]) == exported(read_sessions([FIXTURES / "opencode.json"]))
    assert contents(tmp_path) == before


WRITER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.executescript("PRAGMA journal_mode = WAL;" + sys.argv[2] + "BEGIN; DELETE FROM part;")
print(flush=True)
sys.stdin.read()
"""


def test_a_database_in_use_is_read_with_its_log_and_left_alone(tmp_path, messages):
    live, copied = tmp_path / "live", tmp_path / "copied"
    live.mkdir()
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        store(database, "a", messages)
        command = [sys.executable, "-c", WRITER, live / "opencode.db", "\n".join(database.iterdump())]

    def assert_read_and_unchanged(folder):
        before = contents(folder)
        assert before["opencode.db-wal"]
        assert read_sessions([folder / "opencode.db"])[0].tool_calls == {"bash": 3}
        assert contents(folder) == before

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert_read_and_unchanged(live)
        writer.kill()
    assert_read_and_unchanged(live)
    assert_read_and_unchanged(shutil.copytree(live, copied, ignore=shutil.ignore_patterns("*-shm")))


def test_a_ruined_database_is_refused(tmp_path):
    (tmp_path / "opencode.db").write_bytes(b"SQLite format 3\0" + b"\xff" * 200)
    with pytest.raises(UserError, match=r"opencode\.db: The database cannot be read"):
        read_sessions([tmp_path / "opencode.db"])


def test_the_older_store_of_files(tmp_path, messages):
    write(tmp_path / "session/p/s.json", [{"id": "s", "projectID": "p", "time": {}}])
    for each in messages:
        write(tmp_path / f"message/s/{each['info']['id']}.json", [each["info"]])
        for number, part in enumerate(each["parts"]):
            write(tmp_path / f"part/{each['info']['id']}/{number}.json", [part])
    (tmp_path / "part/a0/9.json").write_text("")
    sessions, (warning,) = read_noting(tmp_path)
    assert exported(sessions) == exported(read_sessions([FIXTURES / "opencode.json"]))
    assert warning.startswith("Skipped 1 ")
