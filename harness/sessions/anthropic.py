"""The Anthropic Messages API in the chat shape: requests, and replies whole or streamed."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text, dig, total
from harness.sessions.agents import injected_parts
from harness.sessions.chat import (
    assistant_wire,
    blocks_of,
    call_wire,
    result_wire,
    text_of,
    texts_of,
    user_wire,
)
from harness.sessions.outcome import Outcome

_OWN_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")


def is_body(body: Json) -> bool:
    blocks = (block for wire in as_objects(body.get("messages")) for block in as_objects(wire.get("content")))
    return "messages" in body and (
        "system" in body
        or any("input_schema" in tool for tool in as_objects(body.get("tools")))
        or any(block.get("type") in _OWN_BLOCKS or "signature" in block for block in blocks)
    )


def chat_messages(body: Json) -> list[Json]:
    system = texts_of(body.get("system"))
    wires = [user_wire(system, "system")] if system else []
    # The API joins neighbours of one role, so a reply can be spread over several messages.
    for role, run in groupby(as_objects(body.get("messages")), key=lambda wire: wire.get("role")):
        blocks = [block for wire in run for block in blocks_of(wire.get("content"))]
        wires += [reply_wire(blocks)] if role == "assistant" else user_wires(blocks, role)
    return wires


def user_wires(blocks: list[Json], role: Any = "user") -> Iterator[Json]:
    """The results, then the rest, with what the agent injected apart from what was typed."""
    for block in blocks:
        if block.get("type") == "tool_result":
            yield result_wire(
                block.get("tool_use_id"), text_of(block.get("content")), bool(block.get("is_error"))
            )
    texts = texts_of([block for block in blocks if block.get("type") != "tool_result"])
    cut = injected_parts(texts)
    yield from (user_wire(part, role) for part in (texts[:cut], texts[cut:]) if part)


def reply_wire(blocks: list[Json]) -> Json:
    def joined(kind: str) -> str:
        return "\n".join(
            filter(None, (as_text(block.get(kind)) for block in blocks if block.get("type") == kind))
        )

    uses = (block for block in blocks if block.get("type") == "tool_use")
    calls = [call_wire(use.get("id"), use.get("name"), use.get("input")) for use in uses]
    return assistant_wire(joined("text"), joined("thinking"), calls)


def prompt_tokens(usage: Any) -> int | None:
    return total(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def outcome(chunks: list[Json]) -> Outcome | None:
    """None if the chunks are not of this API."""
    for chunk in chunks:
        if chunk.get("type") == "message" and "content" in chunk:
            reply = reply_wire(blocks_of(chunk.get("content")))
            return Outcome(
                reply, prompt_tokens(chunk.get("usage")), total(chunk.get("usage"), "output_tokens")
            )
    if not any(chunk.get("type") == "message_start" for chunk in chunks):
        return None
    usage: Json = {}
    for chunk in chunks:
        counts = as_object(chunk.get("usage") or dig(chunk, "message", "usage"))
        usage |= {key: count for key, count in counts.items() if count}
    # A stream that broke off holds only part of a reply, which the agent threw away.
    if not any(chunk.get("type") == "message_stop" or dig(chunk, "delta", "stop_reason") for chunk in chunks):
        return Outcome(None, prompt_tokens(usage))
    return Outcome(reply_wire(_streamed_blocks(chunks)), prompt_tokens(usage), total(usage, "output_tokens"))


def _streamed_blocks(events: list[Json]) -> list[Json]:
    blocks: dict[int, Json] = {}
    deltas: dict[int, list[Json]] = defaultdict(list)
    for event in events:
        if event.get("type") == "content_block_start":
            blocks[as_count(event.get("index"))] = dict(as_object(event.get("content_block")))
        elif event.get("type") == "content_block_delta":
            deltas[as_count(event.get("index"))].append(as_object(event.get("delta")))
    for index, block in blocks.items():
        for key, field in (("text", "text"), ("thinking", "thinking"), ("partial_json", "input")):
            if text := "".join(as_text(delta.get(key)) for delta in deltas[index]):
                block[field] = as_text(block.get(field)) + text
    return list(blocks.values())
