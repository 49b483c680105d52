"""OpenAI chat files: a request, a list of messages, or a log of either."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from harness.errors import UserError
from harness.jsonfiles import Json, as_object, as_objects, embedded_json, records_in
from harness.sessions.chat import ROLES, Interner, role_of, split_leading
from harness.sessions.conversations import conversations
from harness.sessions.history import Mender, frozen
from harness.sessions.model import Request, Session
from harness.sessions.responses import outcome

_NOT_SETTINGS = {"messages", "tools", "functions", "api_key", "headers", "extra_headers"}
_SENDING_OPTIONS = {"stream", "max_tokens", "max_completion_tokens", "continue_final_message"}


def body_of(record: Json) -> Json:
    """The request body in a record, which may be the record itself."""
    request = as_object(record.get("request")) or record
    body = request.get("body", request)
    return as_object(embedded_json(body) if isinstance(body, str) else body)


def recognises(head: list[Json]) -> bool:
    return any(role_of(record) or any(split_leading(body_of(record).get("messages"))) for record in head)


def read(values: Iterable[Any]) -> list[Session]:
    interner, mender = Interner(), Mender()
    logged: list[Request] = []
    transcripts: set[int] = set()
    for position, record in enumerate(_records(values)):
        request = _request(record, position, interner, mender)
        if _is_transcript(record):
            transcripts.add(position)
        logged.append(request)
    logged = [request for request in logged if request.messages]
    has_tools = any(request.preamble.tools for request in logged)
    side = tuple(r for r in logged if has_tools and not r.preamble.tools and r.position not in transcripts)
    sessions: list[Session] = []
    for requests in conversations(logged, set(side), transcripts, mender):
        first = requests[0]
        if len(logged) == 1 or first.position in transcripts:
            requests = [*_turns(first), *requests[1:]]
        sessions.append(Session("", tuple(requests), side_requests=() if sessions else side))
    return sessions


def _records(values: Iterable[Any]) -> Iterator[Json]:
    """Records that each hold a `messages` list. Bare messages are gathered into one."""
    loose: list[Json] = []
    for value in values:
        records = records_in(value)
        yield from (record for record in records if isinstance(body_of(record).get("messages"), list))
        messages = [record for record in records if "role" in record]
        if isinstance(value, list):
            yield from _bare(messages)
        else:
            loose += messages
    yield from _bare(loose)


def _bare(messages: list[Json]) -> Iterator[Json]:
    # Nothing shows that what follows the last reply was ever sent.
    while messages and role_of(messages[-1]) != "assistant":
        messages.pop()
    if messages:
        yield {"messages": messages}


def _check_roles(messages: Any) -> None:
    """Leaving such a message out would make every later prompt too short."""
    for wire in as_objects(messages):
        # mini-swe-agent closes its transcripts with "exit", which is never sent.
        if not role_of(wire) and wire.get("role") != "exit":
            raise UserError(
                f"A message has the role {wire.get('role')!r:.40}. Use one of {', '.join(ROLES)}."
            )


def _is_transcript(record: Json) -> bool:
    """Whether it ends with the model's answer. In a real request, that would be a prefilled start."""
    body = body_of(record)
    _, wires = split_leading(body["messages"])
    was_sent = record.get("response") or body.keys() & _SENDING_OPTIONS
    return not was_sent and bool(wires) and role_of(wires[-1]) == "assistant"


def _request(record: Json, position: int, interner: Interner, mender: Mender) -> Request:
    body = body_of(record)
    _check_roles(body["messages"])
    leading, wires = split_leading(body["messages"])
    history = interner.messages(wires)
    reply, recorded_tokens = outcome(record.get("response"))
    if _is_transcript(record):
        reply = history.pop()
    # A completion log mixes its own bookkeeping with the body.
    is_mixed = "response" in body or "kwargs" in body
    keys = body.keys() & {"model"} if is_mixed else [key for key in body if key not in _NOT_SETTINGS]
    return Request(
        interner.preamble(leading, body),
        frozen(mender.mend(history)),
        reply,
        recorded_tokens=recorded_tokens,
        settings={key: body[key] for key in keys},
        position=position,
    )


def _turns(whole: Request) -> Iterator[Request]:
    """The requests that a transcript implies: one for each reply in it, and then its own."""
    start = 0
    for index, message in enumerate(whole.messages):
        # A greeting that opens the history answers no request.
        if message.role == "assistant" and index:
            history = whole.messages[:index]
            yield replace(whole, messages=history, reply=message, added=history[start:], recorded_tokens=None)
            start = index + 1
    yield replace(whole, added=whole.messages[start:])
