"""Fills in the part of a preamble that a session did not record."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from harness.jsonvalues import Json
from harness.sessions.agents import agent_named
from harness.sessions.chat import IMAGE, sent_as
from harness.sessions.export import chat_preamble
from harness.sessions.model import Message, Preamble, Request, Session, ToolCall
from harness.sessions.sections import section
from harness.tools.definition import Tool
from harness.tools.reading import tools_from

_SYSTEM = (section("system", "You are a coding assistant that works through the tools provided."),)
_DESCRIPTION = "The {} tool."
# pi's own rules of thumb. The recording model's tokenizer is not at hand.
_CHARACTERS_PER_TOKEN = 4
_IMAGE_CHARACTERS = 4800
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def completed(session: Session, given: Preamble | None, whole: Session) -> Session:
    """The session with `given`, or else a stand-in, wherever its preamble is missing.

    `whole` is the session with the requests that it copied, which say as much about the preamble.
    """
    # Whatever records the tools records the system text too, if there was any.
    partial = [
        r for r in whole.requests if r.preamble.partial or not (r.preamble.tools or r.preamble.inferred)
    ]
    if not partial:
        return session
    tools = agent_named(session.agent).categorised(inferred_tools(whole.history_calls()))
    # Calls with no tool in any request show that the tools were stripped from the recording.
    if not tools or len(partial) < len(whole.requests):
        partial = [request for request in partial if not request.preamble.tools_recorded]
    counted = next((request for request in partial if request.recorded_tokens), None)
    filled = {
        part: _completed(part, given, tools, _estimated_tokens(part, counted))
        for part in {request.preamble for request in partial}
    }
    requests = (replace(r, preamble=filled.get(r.preamble, r.preamble)) for r in session.requests)
    return replace(session, requests=tuple(requests))


def _completed(
    recorded: Preamble, given: Preamble | None, called: tuple[Tool, ...], estimated_tokens: int | None
) -> Preamble:
    if given and not (recorded.sections or recorded.tools) and (given.tools or not called):
        return given
    sections, held = recorded.sections, {part.category for part in recorded.sections}
    if "system_prompt" not in held:
        sections = (
            *(part for part in (given.sections if given else _SYSTEM) if part.category not in held),
            *sections,
        )
    names = {tool.name for tool in recorded.tools}
    supplied = given.tools if given and given.tools else called
    tools = (*(tool for tool in supplied if tool.name not in names), *recorded.tools)
    is_whole = (
        (given.tools or not called)
        if given
        else (sections is recorded.sections and not (called or recorded.partial))
    )
    whole = Preamble(
        sections, tools, inferred=not is_whole, estimated_tokens=None if is_whole else estimated_tokens
    )
    if recorded.wire and sections is recorded.sections:
        sent_as(whole, chat_preamble(whole) | {"messages": recorded.wire["messages"]})
    return whole


def recorded_part(preamble: Preamble) -> Preamble:
    """Less what stands in for the rest. That is known by its words, which an export keeps."""
    if not preamble.inferred:
        return preamble
    sections = tuple(part for part in preamble.sections if not part.text.startswith(_SYSTEM[0].text))
    tools = tuple(tool for tool in preamble.tools if tool.description != _DESCRIPTION.format(tool.name))
    return replace(preamble, sections=sections, tools=tools)


def _estimated_tokens(recorded: Preamble, counted: Request | None) -> int | None:
    """`counted` is the first request with usage, since the error grows with the history."""
    if not counted or not counted.recorded_tokens:
        return None
    # What was not recorded is taken to stay the same while the recorded text changes.
    characters = sum(map(_characters, counted.messages))
    characters += len(counted.preamble.system_text) - len(recorded.system_text)
    return max(counted.recorded_tokens - characters // _CHARACTERS_PER_TOKEN, 0) or None


def _characters(message: Message) -> int:
    calls = sum(len(call.name) + len(json.dumps(call.arguments)) for call in message.calls)
    return len(message.text) + len(message.reasoning) + calls + message.text.count(IMAGE) * _IMAGE_CHARACTERS


def inferred_tools(calls: Iterable[ToolCall]) -> tuple[Tool, ...]:
    """One tool for each name called, with the names and types of its arguments but no values."""
    arguments = defaultdict(list)
    for call in calls:
        arguments[call.name].append(call.arguments)
    definitions = [
        {"name": name, "description": _DESCRIPTION.format(name), "parameters": _schema(seen)}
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
