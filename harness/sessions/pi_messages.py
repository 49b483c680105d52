"""pi's entries as the chat messages that pi sends to an OpenAI-compatible server."""

from harness.jsonvalues import Json, as_object, as_objects, as_text, dig
from harness.sessions.chat import IMAGE, REASONING_FIELDS, Failed, blocks_of, call_wire, message_from, text_of
from harness.sessions.model import Message, ToolCall

SUMMARY_OPENING = (
    "The conversation history before this point was compacted into the following summary:\n\n<summary>\n"
)
SUMMARY_CLOSING = "\n</summary>"
_BRANCH_OPENING = (
    "The following is a summary of a branch that this conversation came back from:\n\n<summary>\n"
)


def summary_message(summary: str) -> Message:
    return Message("user", SUMMARY_OPENING + summary + SUMMARY_CLOSING)


def message_of(entry: Json, replacement: Json | None, thinking: bool) -> Message | None:
    """None for an entry that does not reach the model. `replacement` is from a context edit."""
    if entry.get("type") == "branch_summary":
        fields = {"role": "user", "content": f"{_BRANCH_OPENING}{as_text(entry.get('summary'))}</summary>"}
    elif entry.get("type") == "custom_message":
        fields = entry | {"role": "custom"}
    elif entry.get("type") == "message":
        fields = as_object(entry.get("message"))
    else:
        return None
    if fields.get("role") == "bashExecution" and not fields.get("excludeFromContext"):
        fields = {"role": "user", "content": _shell_text(fields)}
    wire = _wire(fields, blocks_of((replacement or fields).get("content")), thinking)
    return message_from(wire) if wire else None


def _wire(fields: Json, blocks: list[Json], thinking: bool) -> Json | None:
    role = fields.get("role")
    if role in ("user", "custom", "hookMessage"):
        parts = [part for block in blocks if (part := _user_part(block))]
        return {"role": "user", "content": parts} if parts else None
    if role == "toolResult":
        text = text_of(blocks) or "(no tool output)"
        wire = {"role": "tool", "content": text, "tool_call_id": as_text(fields.get("toolCallId"))}
        return Failed(wire) if fields.get("isError") else wire
    if role == "assistant" and fields.get("stopReason") not in ("error", "aborted"):
        return _assistant(blocks, thinking)
    return None


def _user_part(block: Json) -> Json | None:
    text = IMAGE if block.get("type") == "image" else as_text(block.get("text"))
    return {"type": "text", "text": text} if text else None


def _assistant(blocks: list[Json], thinking: bool) -> Json | None:
    text = "".join(block["text"] for block in _filled(blocks, "text"))
    calls = [_call(block) for block in blocks if block.get("type") == "toolCall"]
    if not text and not calls:
        return None
    wire: Json = {"role": "assistant", "content": text or None}
    if thinking and (thoughts := _filled(blocks, "thinking")):
        # For a local server the signature is the name of the field that the thinking came in.
        signature = thoughts[0].get("thinkingSignature")
        key = str(signature) if signature in REASONING_FIELDS else REASONING_FIELDS[0]
        wire[key] = "\n".join(block["thinking"] for block in thoughts)
    if calls:
        wire["tool_calls"] = calls
    return wire


def _filled(blocks: list[Json], kind: str) -> list[Json]:
    return [block for block in blocks if block.get("type") == kind and as_text(block.get(kind)).strip()]


def _call(block: Json) -> Json:
    return call_wire(as_text(block.get("id")), block.get("name"), as_object(block.get("arguments")))


def calls_in(fields: Json) -> list[ToolCall]:
    """The calls in a reply, even one that failed, or those that a script made to get a result."""
    blocks = [block for block in as_objects(fields.get("content")) if block.get("type") == "toolCall"]
    return [
        ToolCall(as_text(call.get("id")), as_text(call.get("name")), as_object(call.get("arguments")))
        for call in (*blocks, *as_objects(dig(fields, "nestedCalls", "calls")))
    ]


def _shell_text(fields: Json) -> str:
    output = as_text(fields.get("output"))
    notes = [
        f"Ran `{as_text(fields.get('command'))}`\n" + (f"```\n{output}\n```" if output else "(no output)")
    ]
    if fields.get("cancelled"):
        notes.append("(command cancelled)")
    elif fields.get("exitCode"):
        notes.append(f"Command exited with code {fields['exitCode']}")
    if fields.get("truncated") and fields.get("fullOutputPath"):
        notes.append(f"[Output truncated. Full output: {fields['fullOutputPath']}]")
    return "\n\n".join(notes)
