"""The OpenAI Responses API in the chat shape: its items, requests and replies."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from harness.jsonvalues import Json, as_object, as_objects, as_text, dig, total
from harness.sessions.chat import assistant_wire, call_wire, result_wire, text_of, texts_of, user_wire
from harness.sessions.model import ToolCall
from harness.sessions.outcome import Outcome

_ANSWERED_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_ENDINGS = ("response.completed", "response.incomplete")
# Codex reports a command's exit code in a header above its output, or in JSON after it.
_FAILURE = re.compile(r"\A(?:.*\n){0,3}(?:Process exited with code|Exit code:) -?[1-9]")
_JSON_FAILURE = re.compile(r'"metadata":\{"exit_code":-?[1-9]')
_TAIL_CHARACTERS = 100


def is_body(body: Json) -> bool:
    given = body.get("input")
    # Text alone could be a request for embeddings.
    is_prompt = as_objects(given) or (as_text(given) and body.keys() & {"instructions", "tools", "stream"})
    return "messages" not in body and bool(is_prompt)


def chat_messages(body: Json) -> list[Json]:
    given = body.get("input")
    return list(
        wires_of([{"role": "user", "content": given}] if isinstance(given, str) else as_objects(given))
    )


def is_from_model(item: Json) -> bool:
    kind = as_text(item.get("type"))
    return kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"


def wires_of(items: Iterable[Json]) -> Iterator[Json]:
    """Neighbouring items from the model make one reply."""
    for from_model, run in groupby(items, key=is_from_model):
        neighbours = list(run)
        yield from filter(None, [reply_wire(neighbours)] if from_model else map(input_wire, neighbours))


def input_wire(item: Json) -> Json | None:
    """None for an item that has no text for the model."""
    kind = as_text(item.get("type"))
    if kind.endswith("_output"):
        output = item.get("output")
        text = json.dumps(item["tools"], ensure_ascii=False) if "tools" in item else _output_text(output)
        failed = _FAILURE.match(text) or _JSON_FAILURE.search(text[-_TAIL_CHARACTERS:])
        return result_wire(item.get("call_id"), text, bool(failed) or dig(output, "success") is False)
    texts = texts_of(item.get("content"))
    role = "user" if kind == "agent_message" else item.get("role")
    return user_wire(texts, role) if texts and role in ("system", "developer", "user") else None


def _output_text(output: Any) -> str:
    return text_of([output.get("content", output)] if isinstance(output, dict) else output)


def reply_wire(items: list[Json]) -> Json | None:
    """None if there is only thinking, as when the model was interrupted."""
    texts = [text for item in items if item.get("role") for text in texts_of(item.get("content"))]
    thoughts = [
        text
        for item in items
        if item.get("type") == "reasoning"
        for text in texts_of(item.get("content") or item.get("summary"))
    ]
    calls = [_call(item) for item in items if item.get("type") in _ANSWERED_CALLS]
    return assistant_wire("\n".join(texts), "\n".join(thoughts), calls) if texts or calls else None


def _call(item: Json) -> Json:
    arguments = {"input": item["input"]} if "input" in item else item.get("arguments", item.get("action"))
    return call_wire(item.get("call_id") or item.get("id"), _name(item), arguments)


def _name(call: Json) -> str:
    return as_text(call.get("name")) or as_text(call.get("type")).removesuffix("_call")


def hosted_calls(items: list[Json]) -> tuple[ToolCall, ...]:
    """Calls that the provider ran itself, such as a web search. No result comes back to the agent."""
    calls = (item for item in items if as_text(item.get("type")).endswith("_call"))
    return tuple(
        ToolCall(as_text(c.get("id")), _name(c), {}) for c in calls if c["type"] not in _ANSWERED_CALLS
    )


def outcome(chunks: list[Json]) -> Outcome | None:
    """None unless the chunks hold a finished response of this API."""
    ends = [as_object(chunk.get("response")) for chunk in chunks if chunk.get("type") in _ENDINGS]
    ends += [chunk for chunk in chunks if isinstance(chunk.get("output"), list) and not chunk.get("error")]
    if not ends:
        return None
    response = ends[0]
    # Some servers leave the items out of the last event.
    done = [chunk.get("item") for chunk in chunks if chunk.get("type") == "response.output_item.done"]
    reply = reply_wire(as_objects(response.get("output") or done))
    usage = response.get("usage")
    return Outcome(
        reply, total(usage, "input_tokens"), total(usage, "output_tokens"), as_text(response.get("id"))
    )
