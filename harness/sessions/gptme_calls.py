"""The calls in a gptme reply, which are text in one of three syntaxes."""

import re
from collections.abc import Collection
from typing import NamedTuple

from harness.jsontext import json_at
from harness.jsonvalues import Json
from harness.sessions.chat import call_wire
from harness.sessions.model import ToolCall

_BLOCK_TYPES = (
    "shell ipython py save append patch patch_many morph hashline_edit read tmux gh todo memory mcp choice "
    "form elicit clarify complete progress restart watch vent request_tool_change"
)
_LANDMARK = re.compile(
    r"^(?P<fence>`{3,})(?P<tag>[^`\n]*)$"
    r"|^@(?P<name>[\w.-]+)\((?P<id>[\w:.-]+)\): (?=\{)"
    r"|<(?P<element>think|thinking|tool-use|function_calls)>",
    re.MULTILINE,
)
_CHILD = re.compile(r"<(?P<tag>[\w.-]+)(?P<attributes>[^<>]*)>")


class Reply(NamedTuple):
    texts: list[str]
    """What gptme sends back as text: all of it, or with native calls what came before each."""
    native: list[Json]
    written: list[ToolCall]
    """Calls that stay in the text."""


def parse(text: str, mcp_tools: Collection[str]) -> Reply:
    reply, position, start = Reply([], [], []), 0, 0
    fences: list[int] = []
    while mark := _LANDMARK.search(text, position):
        position = mark.end()
        if mark["fence"]:
            # A tagged fence goes one level deeper, and a bare one of the same length comes back up.
            words = mark["tag"].split()
            if not fences and words and (words[0] in _BLOCK_TYPES.split() or words[0] in mcp_tools):
                reply.written.append(ToolCall("", "ipython" if words[0] == "py" else words[0], {}))
            if words or not fences:
                fences.append(len(mark["fence"]))
            elif len(mark["fence"]) in fences:
                while fences.pop() != len(mark["fence"]):
                    pass
        elif fences:
            continue
        elif mark["element"]:
            end = _closing(text, mark["element"], position)
            if not mark["element"].startswith("think"):
                reply.written.extend(_xml_calls(text[position:end]))
            position = end
        elif found := json_at(text, position):
            reply.texts.extend(filter(str.strip, [text[start : mark.start()]]))
            reply.native.append(call_wire(mark["id"], mark["name"], found[1]))
            position += len(found[1])
            start = position + 1
    return reply if reply.native else reply._replace(texts=[text])


def _closing(text: str, tag: str, position: int) -> int:
    end = text.find(f"</{tag}>", position)
    return len(text) if end < 0 else end


def _xml_calls(text: str) -> list[ToolCall]:
    """By searching, since the payloads are seldom well-formed XML."""
    calls, position = [], 0
    while child := _CHILD.search(text, position):
        named = re.search(r'name="([^"]+)"', child["attributes"]) if child["tag"] == "invoke" else None
        calls.append(ToolCall("", named[1] if named else child["tag"], {}))
        position = child.end() if child[0].endswith("/>") else _closing(text, child["tag"], child.end())
    return calls
