"""Small synthetic sessions, written as the agents write them."""

import json
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from harness.jsonfiles import JsonFile
from harness.sessions.export import export_lines
from harness.sessions.reading import read_sessions

FIXTURES = Path(__file__).parents[1] / "fixtures" / "sessions"
READ = {"name": "read", "description": "Reads a file.", "parameters": {"type": "object", "properties": {}}}


# One synthetic conversation, as each program would save it: four requests and three calls.
EVERY_FORMAT = [
    "claude-code.jsonl",
    "codex.jsonl",
    "gptme/conversation.jsonl",
    "recording.jsonl",
    "opencode.json",
    "atif.json",
    "swe-agent.traj",
    "anthropic.json",
    "responses.json",
]


def records_of(name):
    return list(JsonFile(FIXTURES / name))


def packed(data):
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd").compress(
        data
    )


def read_noting(*paths, preamble=None):
    """The sessions and the warnings."""
    warnings = []
    return read_sessions(paths, preamble, warnings.append), warnings


def calls(sessions):
    return sum((session.tool_calls for session in sessions), Counter())


def requests(sessions):
    return [request for session in sessions for request in session.requests]


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(tmp_path, records, preamble=None):
    return read_sessions([write(tmp_path / "session.jsonl", records)], preamble)


def exported(sessions):
    return [json.loads(line) for line in export_lines(sessions)]


def texts(messages):
    return [message.text for message in messages]


def chained(session):
    return [message for request in session.requests for message in request.new_messages]


def assert_calls_are_answered(messages):
    waiting = []
    for message in messages:
        if message.role == "tool":
            waiting.remove(message.call_id)
        else:
            assert not waiting
            waiting = [call.id for call in message.calls]
    assert not waiting


def pi(*entries):
    """Numbers the entries from "1", each the child of the one before unless it names a parent."""
    records = [{"type": "session", "version": 3, "id": "s"}]
    for number, entry in enumerate(entries, 1):
        entry = {"type": "message", "message": entry} if "role" in entry else entry
        records.append({"id": str(number), "parentId": str(number - 1) if number > 1 else None} | entry)
    return records


def pi_reply(text, *calls, **fields):
    blocks = [{"type": "toolCall", "id": call, "name": "read", "arguments": {"path": call}} for call in calls]
    return {"role": "assistant", "content": [{"type": "text", "text": text}, *blocks]} | fields


def pi_result(call, text):
    return {"role": "toolResult", "toolCallId": call, "content": [{"type": "text", "text": text}]}


def user(text):
    return {"role": "user", "content": text}


def assistant(text, *calls):
    function = {"name": "read", "arguments": '{"path": "a.py"}'}
    wires = [{"id": call, "type": "function", "function": function} for call in calls]
    return {"role": "assistant", "content": text} | ({"tool_calls": wires} if calls else {})


def result(call, text):
    return {"role": "tool", "tool_call_id": call, "content": text}


def body(*messages, system="Be brief.", tools=True):
    request = {"model": "m", "messages": [{"role": "system", "content": system}, *messages]}
    return request | ({"tools": [{"type": "function", "function": READ}]} if tools else {})
