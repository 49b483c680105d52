"""Requests as OpenAI chat bodies."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import groupby

from harness.jsonvalues import Json, as_object
from harness.sessions.chat import call_wire
from harness.sessions.model import Message, Preamble, Request, Session


def export_lines(sessions: Iterable[Session]) -> Iterator[str]:
    """Every request, side requests included, as one line of JSON each, in the order of its file."""
    for _, of_file in groupby(sessions, key=lambda session: session.file_number):
        requests = [request for session in of_file for request in (*session.requests, *session.side_requests)]
        for request in sorted(requests, key=lambda request: request.position):
            # ASCII only, so that no control character reaches a terminal and any locale can print it.
            yield json.dumps(chat_body(request), separators=(",", ":"))


def chat_body(request: Request) -> Json:
    """The result shares objects with the request, so copy any part before changing it."""
    preamble = request.preamble
    body = request.settings | (preamble.wire or chat_preamble(preamble))
    body["messages"] = [*body["messages"], *map(chat_message, request.messages)]
    if preamble.inferred:
        mark = {"preamble": "inferred"}
        if preamble.estimated_tokens is not None:
            # The API takes only strings as metadata.
            mark["estimated_preamble_tokens"] = str(preamble.estimated_tokens)
        body["metadata"] = as_object(body.get("metadata")) | mark
    return body


def chat_preamble(preamble: Preamble) -> Json:
    text = preamble.system_text
    body: Json = {"messages": [{"role": "system", "content": text}] if text else []}
    if preamble.tools:
        body["tools"] = [tool.as_openai() for tool in preamble.tools]
    return body


def chat_message(message: Message) -> Json:
    """As it was sent where that is known, and otherwise as pi would send it."""
    if message.wire is not None:
        return message.wire
    wire: Json = {"role": message.role, "content": message.text}
    if message.role == "user":
        wire["content"] = [{"type": "text", "text": message.text}]
    elif message.role == "tool":
        wire["tool_call_id"] = message.call_id
    if message.reasoning:
        wire["reasoning_content"] = message.reasoning
    if message.calls:
        calls = [call_wire(call.id, call.name, call.arguments) for call in message.calls]
        wire |= {"content": message.text or None, "tool_calls": calls}
    return wire


def session_sha256(session: Session) -> str:
    """Of what was read, not of the file, so that saving it with other line ends changes nothing."""
    digest, previous = hashlib.sha256(), None
    for request in session.requests:
        changed = request.preamble is not previous
        parts = [
            changed and (chat_body(Request(request.preamble, (), None)), request.preamble.estimated_tokens),
            len(request.messages),
            request.compaction and request.compaction.summary,
            [chat_message(message) for message in request.new_messages],
        ]
        digest.update(json.dumps(parts).encode())
        previous = request.preamble
    return digest.hexdigest()
