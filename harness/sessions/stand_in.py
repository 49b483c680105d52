"""Fills in the part of a preamble that a session did not record."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from harness.jsonfiles import Json
from harness.sessions.chat import IMAGE
from harness.sessions.model import Message, Preamble, Request, Session, ToolCall
from harness.sessions.sections import section
from harness.tools.definition import Tool
from harness.tools.reading import tools_from

_SYSTEM = (section("system", "You are a coding assistant that works through the tools provided."),)
# pi's own rules of thumb. The recording model's tokenizer is not at hand.
_CHARACTERS_PER_TOKEN = 4
_IMAGE_CHARACTERS = 4800
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def completed(session: Session, given: Preamble | None) -> Session:
    """The session with `given`, or else a stand-in, wherever its preamble is missing."""
    # Whatever records the tools records the system text too, if there was any.
    partial = [
        request for request in session.requests if not (request.preamble.tools or request.preamble.inferred)
    ]
    if not partial:
        return session
    tools = inferred_tools(
        call
        for request in session.requests
        for message in (*request.added, request.reply)
        if message
        for call in message.calls
    )
    # Calls with no tool in any request show that the tools were stripped from the recording.
    if not tools or len(partial) < len(session.requests):
        partial = [request for request in partial if not request.preamble.tools_recorded]
    estimate = _estimated_tokens(partial)
    whole = {part: _completed(part, given, tools, estimate) for part in {r.preamble for r in partial}}
    requests = (replace(r, preamble=whole.get(r.preamble, r.preamble)) for r in session.requests)
    return replace(session, requests=tuple(requests))


def _completed(
    recorded: Preamble, given: Preamble | None, tools: tuple[Tool, ...], estimate: int | None
) -> Preamble:
    known = recorded
    if given:
        known = replace(given, sections=recorded.sections) if recorded.sections else given
    if (known.sections or given) and (known.tools or not tools):
        return known
    return Preamble(known.sections or _SYSTEM, tools, inferred=True, estimated_tokens=estimate)


def _estimated_tokens(requests: Sequence[Request]) -> int | None:
    """From the first request with usage, since the error grows with the history."""
    for request in requests:
        if request.recorded_tokens:
            history_tokens = sum(map(_characters, request.messages)) // _CHARACTERS_PER_TOKEN
            return max(request.recorded_tokens - history_tokens, 0) or None
    return None


def _characters(message: Message) -> int:
    calls = sum(len(call.name) + len(json.dumps(call.arguments)) for call in message.calls)
    return len(message.text) + len(message.reasoning) + calls + message.text.count(IMAGE) * _IMAGE_CHARACTERS


def inferred_tools(calls: Iterable[ToolCall]) -> tuple[Tool, ...]:
    """One tool for each name called, with the names and types of its arguments but no values."""
    arguments = defaultdict(list)
    for call in calls:
        arguments[call.name].append(call.arguments)
    definitions = [
        {"name": name, "description": f"The {name} tool.", "parameters": _schema(seen)}
        for name, seen in arguments.items()
    ]
    return tuple(tools_from(definitions))


def _schema(values: list[Any]) -> Json:
    types = {_TYPES[type(value)] for value in values if value is not None}
    if len(types) != 1:
        return {"type": sorted(types) if types else "string"}
    schema: Json = {"type": types.pop()}
    if schema["type"] == "array":
        schema["items"] = _schema([item for value in values for item in value or ()])
    elif schema["type"] == "object":
        objects = [value for value in values if value is not None]
        fields = defaultdict(list)
        for found in objects:
            for key, value in found.items():
                fields[key].append(value)
        schema["properties"] = {key: _schema(seen) for key, seen in fields.items()}
        schema["required"] = [key for key, seen in fields.items() if len(seen) == len(objects)]
    return schema
