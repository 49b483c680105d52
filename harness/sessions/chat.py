"""OpenAI chat messages and tools to our types. Every reader goes through this shape."""

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal, TypeVar

from harness.jsontext import embedded_json
from harness.jsonvalues import Json, as_object, as_objects, as_text
from harness.sessions.agents import injected_parts
from harness.sessions.model import Message, Preamble, ToolCall

IMAGE = "[image]"
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_PLACEHOLDERS = {
    "image": IMAGE,
    "image_url": IMAGE,
    "input_image": IMAGE,
    "audio": "[audio]",
    "input_audio": "[audio]",
    "file": "[file]",
    "input_file": "[file]",
    "document": "[file]",
}
_Sent = TypeVar("_Sent", Message, Preamble)


class Failed(dict[str, Any]):
    """A tool result that is marked as an error. The chat shape has no field for that."""


def user_wire(texts: Sequence[str], role: str = "user") -> Json:
    parts = [{"type": "text", "text": text} for text in texts]
    return {"role": role, "content": texts[0] if len(texts) == 1 else parts}


def assistant_wire(text: str, reasoning: str, calls: Sequence[Json]) -> Json:
    optional = {"reasoning_content": reasoning, "tool_calls": list(calls)}
    return {"role": "assistant", "content": text} | {key: value for key, value in optional.items() if value}


def call_wire(call_id: Any, name: Any, arguments: Any) -> Json:
    """`arguments` is their JSON text as it was written, or their value."""
    if not isinstance(arguments, str):
        arguments = json.dumps(
            {} if arguments is None else arguments, ensure_ascii=False, separators=(",", ":")
        )
    function = {"name": as_text(name), "arguments": arguments}
    return {"id": _identifier(call_id), "type": "function", "function": function}


def result_wire(call_id: Any, text: str, failed: bool = False) -> Json:
    wire = {"role": "tool", "tool_call_id": _identifier(call_id), "content": text}
    return Failed(wire) if failed else wire


def role_of(wire: Json) -> str | None:
    return ROLES.get(as_text(wire.get("role")).lower())


def blocks_of(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def text_of(content: Any) -> str:
    """Content, whether a string or a list of parts, as plain text."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return json.dumps(content, ensure_ascii=False)
    return "\n".join(texts_of(content))


def texts_of(content: Any) -> list[str]:
    """The text of each part that has any."""
    return list(filter(None, map(_part_text, content if isinstance(content, list) else [content])))


def _part_text(part: Any) -> str:
    if not isinstance(part, dict) or not part.keys() & {"type", "text"}:
        return text_of(part)
    return as_text(part.get("text") or part.get("refusal")) or _PLACEHOLDERS.get(str(part.get("type")), "")


def reasoning_of(wire: Json) -> str:
    return next(filter(None, (as_text(wire.get(key)) for key in REASONING_FIELDS)), "")


def message_from(wire: Json) -> Message:
    role = ROLES[wire["role"].lower()]
    text = text_of(wire.get("content")) or as_text(wire.get("refusal"))
    if role == "assistant":
        return sent_as(Message(role, text, reasoning_of(wire), _calls(wire)), wire)
    # Before calls had ids, a result named its function.
    answers = wire.get("name") if wire["role"] == "function" else wire.get("tool_call_id")
    call_id = _identifier(answers) if role == "tool" else ""
    return sent_as(Message(role, text, call_id=call_id, failed=isinstance(wire, Failed)), wire)


def _calls(wire: Json) -> tuple[ToolCall, ...]:
    calls = as_objects(wire.get("tool_calls"))
    if legacy := as_object(wire.get("function_call")):
        calls = calls or [{"id": legacy.get("name"), "function": legacy}]
    return tuple(map(_call, calls))


def _call(wire: Json) -> ToolCall:
    function = as_object(wire.get("function") or wire.get("custom")) or wire
    written = function.get("arguments", function.get("input"))
    arguments = embedded_json(written) if isinstance(written, str) else written
    if not isinstance(arguments, dict):
        arguments = {} if written in (None, "", "null") else {"input": written}
    return ToolCall(_identifier(wire.get("id")), as_text(function.get("name")), arguments)


def _identifier(value: Any) -> str:
    return "" if value is None else str(value)


def sent_as(target: _Sent, wire: Json) -> _Sent:
    object.__setattr__(target, "wire", wire)
    return target


def split_leading(messages: Any) -> tuple[list[Json], list[Json]]:
    """The messages before the user's first word and the rest, leaving out roles that no server takes."""
    known = [wire for wire in as_objects(messages) if role_of(wire)]
    leading = list(takewhile(is_preamble, known))
    return leading, known[len(leading) :]


def is_preamble(wire: Json) -> bool:
    """Whether it is system text, or instructions that the agent sends in the user's name."""
    if role_of(wire) != "user":
        return role_of(wire) == "system"
    texts = texts_of(wire.get("content"))
    return 0 < injected_parts(texts) == len(texts)
