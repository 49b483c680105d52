"""OpenAI chat messages and tools to our types. Every reader goes through this shape."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal, TypeVar

from harness.jsonfiles import Json, as_count, as_object, as_objects, as_text, embedded_json
from harness.sessions.model import Message, Preamble, Section, ToolCall
from harness.sessions.sections import split_prompt
from harness.tools.definition import Tool
from harness.tools.reading import tools_from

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
_PLACEHOLDERS = {"image": IMAGE, "image_url": IMAGE, "input_audio": "[audio]", "file": "[file]"}
_Sent = TypeVar("_Sent", Message, Preamble)


def role_of(wire: Json) -> str | None:
    return ROLES.get(as_text(wire.get("role")).lower())


def text_of(content: Any) -> str:
    """Content, whether a string or a list of parts, as plain text."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return json.dumps(content, ensure_ascii=False)
    return "\n".join(filter(None, map(_part_text, content)))


def _part_text(part: Any) -> str:
    if not isinstance(part, dict) or not part.keys() & {"type", "text"}:
        return text_of(part)
    return as_text(part.get("text") or part.get("refusal")) or _PLACEHOLDERS.get(str(part.get("type")), "")


def message_from(wire: Json) -> Message:
    role = ROLES[wire["role"].lower()]
    text = text_of(wire.get("content")) or as_text(wire.get("refusal"))
    if role == "assistant":
        reasoning = next(filter(None, (as_text(wire.get(key)) for key in REASONING_FIELDS)), "")
        return _sent_as(Message(role, text, reasoning, _calls(wire)), wire)
    # Before calls had ids, a result named its function.
    answers = wire.get("name") if wire["role"] == "function" else wire.get("tool_call_id")
    return _sent_as(Message(role, text, call_id=_identifier(answers) if role == "tool" else ""), wire)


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


def _sent_as(target: _Sent, wire: Json) -> _Sent:
    object.__setattr__(target, "wire", wire)
    return target


def split_leading(messages: Any) -> tuple[list[Json], list[Json]]:
    """The leading system messages and the rest, leaving out roles that no server takes."""
    known = [wire for wire in as_objects(messages) if role_of(wire)]
    leading = list(takewhile(lambda wire: role_of(wire) == "system", known))
    return leading, known[len(leading) :]


class Interner:
    """Gives back the same object for a message, tool or preamble that one file sends again."""

    def __init__(self) -> None:
        self._messages: dict[tuple[str, int], Message] = {}
        self._tools: dict[str, Tool] = {}
        self._sections: dict[tuple[str, str], Section] = {}
        self._preambles: dict[tuple[Any, ...], Preamble] = {}

    def messages(self, wires: Sequence[Json]) -> list[Message]:
        # Saying "continue" twice makes two messages, so repeats within a history are told apart.
        seen: Counter[str] = Counter()
        messages = []
        for wire in wires:
            text = repr(wire)
            key = text, seen[text]
            seen[text] += 1
            if key not in self._messages:
                self._messages[key] = message_from(wire)
            messages.append(self._messages[key])
        return messages

    def preamble(self, leading: list[Json], body: Json) -> Preamble:
        """From the leading system messages, and the body's `tools` and mark of a stand-in."""
        wire = {"messages": leading} | {key: body[key] for key in ("tools", "functions") if key in body}
        mark = as_object(body.get("metadata"))
        inferred = mark.get("preamble") == "inferred"
        estimate = embedded_json(as_text(mark.get("estimated_preamble_tokens"))) if inferred else None
        key = repr(wire), inferred, repr(estimate), "model" in body
        if key not in self._preambles:
            sections = [part for system in leading for part in split_prompt(text_of(system.get("content")))]
            tools = tools_from(body.get("tools") or body.get("functions"))
            preamble = Preamble(
                tuple(self._sections.setdefault((part.name, part.text), part) for part in sections),
                tuple(self._tools.setdefault(repr(tool), tool) for tool in tools),
                inferred,
                as_count(estimate) or None,
                # Only a real request names a model.
                tools_recorded="model" in body,
            )
            self._preambles[key] = _sent_as(preamble, wire)
        return self._preambles[key]
