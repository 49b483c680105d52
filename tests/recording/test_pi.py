"""The real pi, against a scripted server."""

import json
import os
import shutil
import subprocess

import pytest

from tests.recording.servers import Recorder
from tests.runs import COMMAND

PI = shutil.which("pi")
pytestmark = pytest.mark.skipif(not PI, reason="pi is not on PATH; docs/record.md says how to install it")


def scripted(handler):
    """Reads a file in the first turn, and otherwise just answers."""
    messages = json.loads(handler.body)["messages"]
    delta, reason = {"content": "Done: é"}, "stop"
    if not any(message["role"] == "tool" for message in messages):
        function = {"name": "read", "arguments": '{"path":"note.txt"}'}
        call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        delta, reason = {"tool_calls": [call]}, "tool_calls"
    events = [
        {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}},
    ]
    handler.stream(*(f"data: {json.dumps(event)}\n\n".encode() for event in events), b"data: [DONE]\n\n", b"")


def run_pi(folder, port):
    agent, project = folder / "home" / ".pi" / "agent", folder / "project"
    agent.mkdir(parents=True)
    project.mkdir()
    (project / "note.txt").write_text("A synthetic note.\n")
    provider = {"baseUrl": f"http://127.0.0.1:{port}/v1", "api": "openai-completions", "apiKey": "SECRET"}
    models = {"providers": {"local": provider | {"models": [{"id": "m"}]}}}
    (agent / "models.json").write_text(json.dumps(models))
    (agent / "settings.json").write_text(json.dumps({"cacheWarming": "off", "enableInstallTelemetry": False}))
    offline = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
    subprocess.run(
        [PI, "--model", "local/m", "-p", "Read the note.", "Thank you."],
        cwd=project,
        env={"PATH": os.environ["PATH"], "HOME": str(folder / "home")} | offline,
        stdin=subprocess.DEVNULL,
        timeout=120,
        check=True,
    )
    (session,) = agent.glob("sessions/*/*.jsonl")
    return session


def exported(path):
    lines = subprocess.check_output([COMMAND, "export", path]).splitlines()
    # Only a recording has settings such as `model` and `stream`.
    return [{key: body[key] for key in ("messages", "tools")} for body in map(json.loads, lines)]


def test_the_recording_is_what_pi_sent_and_matches_its_session(server, tmp_path):
    server.script = scripted
    with Recorder(server.url, tmp_path / "recording.jsonl") as recorder:
        session = run_pi(tmp_path, recorder.port)
        assert recorder.stop() == 0
    lines = recorder.lines()
    assert [(line["status"], line["complete"]) for line in lines] == [(200, True)] * 3
    compact = [json.dumps(line["request"], ensure_ascii=False, separators=(",", ":")) for line in lines]
    assert compact == [received.body.decode() for received in server.received]
    assert "A synthetic note." in compact[1]
    assert server.received[0].headers["Authorization"] == "Bearer SECRET"
    assert "SECRET" not in recorder.out.read_text()
    from_recording = exported(recorder.out)
    assert len(from_recording) == 3
    assert from_recording == exported(session)
