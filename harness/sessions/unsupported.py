"""Other agents' formats. Some look enough like OpenAI chat to be misread, so they are refused by name."""

from harness.jsonfiles import Json, as_objects, as_text
from harness.sessions.openai_chat import body_of

RESPONSES = "OpenAI Responses requests"


def format_of(head: list[Json]) -> str | None:
    return next(filter(None, map(_format_of, head)), None)


def _format_of(record: Json) -> str | None:
    body = body_of(record)
    signs = {
        "Codex sessions": record.keys() >= {"type", "payload"} or "record_type" in record,
        "Claude Code sessions": "parentUuid" in record or record.keys() >= {"type", "sessionId"},
        "ATIF trajectories": as_text(record.get("schema_version")).startswith("ATIF-"),
        "SWE-agent trajectories": record.keys() >= {"history", "trajectory"},
        "mini-swe-agent trajectories": "trajectory_format" in record,
        "OpenCode sessions": record.keys() >= {"info", "messages"} or record.keys() >= {"role", "time"},
        "gptme conversations": record.keys() >= {"role", "content", "timestamp"} and "type" not in record,
        "Anthropic Messages requests": _is_anthropic(body),
        "Gemini messages": record.keys() >= {"role", "parts"} or "contents" in body,
        RESPONSES: "messages" not in body and isinstance(body.get("input"), list),
    }
    return next((name for name, shown in signs.items() if shown), None)


def _is_anthropic(body: Json) -> bool:
    messages = as_objects(body.get("messages")) if "messages" in body else [body]
    blocks = (block for message in messages for block in as_objects(message.get("content")))
    return (
        body.keys() >= {"system", "messages"}
        or ("messages" in body and any("input_schema" in tool for tool in as_objects(body.get("tools"))))
        or any(block.get("type") in ("tool_use", "tool_result") for block in blocks)
    )
