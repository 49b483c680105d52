"""A recorded response, whole or streamed."""

from collections import defaultdict
from typing import Any, NamedTuple

from harness.jsontext import embedded_json
from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text, records_in, total
from harness.sessions.chat import REASONING_FIELDS


class Outcome(NamedTuple):
    reply: Json | None = None
    """In the chat shape."""
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    response_id: str = ""
    """By which a later request can stand on this one."""


def chunks_of(response: Any) -> list[Json]:
    """The body, or the events of a stream, however the log holds them."""
    if isinstance(response, str):
        events = (line.removeprefix("data:") for line in response.split("\n") if line.startswith("data:"))
        return records_in(embedded_json(response) or list(map(embedded_json, events)))
    if body := as_object(response).get("body"):
        return chunks_of(body)
    events_seen = as_objects(as_object(response).get("sse_events"))
    return records_in([event.get("data") for event in events_seen] or response)


def chat_outcome(chunks: list[Json]) -> Outcome:
    choices = [
        choice for chunk in chunks for choice in as_objects(chunk.get("choices")) if not choice.get("index")
    ]
    wire = next((as_object(choice["message"]) for choice in choices if "message" in choice), {})
    # A stream that broke off holds only part of a reply, which the agent threw away.
    if not wire and any(choice.get("finish_reason") for choice in choices):
        wire = {"content": ""} | _joined([as_object(choice.get("delta")) for choice in choices])
    usage = next((chunk["usage"] for chunk in reversed(chunks) if chunk.get("usage")), None)
    reply = wire | {"role": "assistant"} if wire else None
    return Outcome(reply, total(usage, "prompt_tokens"), total(usage, "completion_tokens"))


def _joined(deltas: list[Json]) -> Json:
    wire: Json = {
        key: "".join(as_text(delta.get(key)) for delta in deltas) for key in ("content", *REASONING_FIELDS)
    }
    calls = defaultdict(list)
    for delta in deltas:
        for piece in as_objects(delta.get("tool_calls")):
            calls[as_count(piece.get("index"))].append(piece)
    wire["tool_calls"] = [_joined_call(pieces) for pieces in calls.values()]
    return {key: value for key, value in wire.items() if value}


def _joined_call(pieces: list[Json]) -> Json:
    functions = [as_object(piece.get("function")) for piece in pieces]
    arguments = "".join(as_text(function.get("arguments")) for function in functions)
    function = {"name": functions[0].get("name"), "arguments": arguments}
    return {"id": pieces[0].get("id"), "type": "function", "function": function}
