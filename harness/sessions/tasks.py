"""The shipped, model-labelled tasks, as a session whose requests are separate conversations."""

from functools import cache

from harness.jsonfiles import JsonFile
from harness.jsonvalues import Json
from harness.sessions.model import Message, Preamble, Request, Section, Session, ToolCall
from harness.shipped import DATA
from harness.tools.reading import read_tools

TASKS_NAME = "shipped tasks"
# It names no tool, or it would favour one twin over the other.
_SYSTEM = (
    "You are a coding agent working in the user's repository. You act by calling tools, one step at a time. "
    "Read, change and create files with the file tools, not through the shell. "
    "If no tool is needed, just answer."
)


@cache
def shipped_tasks() -> Session:
    preamble = Preamble((Section("system", "system_prompt", _SYSTEM),), read_tools(DATA / "task-tools.json"))
    requests = tuple(_request(task, preamble) for task in JsonFile(DATA / "tasks.jsonl"))
    return Session(TASKS_NAME, requests)


def is_tasks(session: Session) -> bool:
    return session.requests[0].acceptable is not None


def _request(task: Json, preamble: Preamble) -> Request:
    messages = [Message("user", task["user"])]
    for number, step in enumerate(task.get("steps", ())):
        messages += [_move(step, number), Message("tool", step["result"], call_id=f"call_{number}")]
    if "then_user" in task:
        messages += [Message("assistant", task["said"]), Message("user", task["then_user"])]
    reply = _move(task["answer"], len(messages))
    return Request(preamble, tuple(messages), reply, acceptable=tuple(task["acceptable"]))


def _move(move: Json, number: int) -> Message:
    if "text" in move:
        return Message("assistant", move["text"])
    return Message("assistant", "", calls=(ToolCall(f"call_{number}", move["tool"], move["arguments"]),))
