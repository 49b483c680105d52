"""Requests of any of the three APIs: one, a list of messages, a log, or what `record` saved."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from harness.errors import UserError
from harness.jsonvalues import Json, as_objects, as_text, records_in
from harness.sessions.agents import agent_of
from harness.sessions.bodies import ChatBodies, body_of, is_request
from harness.sessions.chat import ROLES, message_from, role_of, split_leading
from harness.sessions.conversations import conversations
from harness.sessions.copies import stamp
from harness.sessions.history import Mender, frozen
from harness.sessions.interning import Interner
from harness.sessions.model import Preamble, Request, Session
from harness.sessions.source import Source

_SENDING_OPTIONS = {"stream", "max_tokens", "max_completion_tokens", "continue_final_message"}


def recognises(head: list[Json]) -> bool:
    return any((role_of(record) and _is_message(record)) or is_request(record) for record in head)


def _is_message(record: Json) -> bool:
    """Other formats have roles too, and keep their text elsewhere."""
    return "role" in record and bool(record.keys() & {"content", "tool_calls", "function_call"})


def read(source: Source) -> Iterator[list[Session]]:
    log = _Log(source)
    for position, record in enumerate(_records(source.values())):
        log.add(record, position)
    logged = log.requests()
    has_tools = any(request.preamble.tools for request in logged)
    side = tuple(
        r for r in logged if has_tools and not r.preamble.tools and r.position not in log.transcripts
    )
    logged = list(_with_replies_from(set(side), logged))
    sessions: list[Session] = []
    for requests in conversations(logged, set(side), log.transcripts, log.mender):
        first = requests[0]
        if (len(logged) == 1 and not first.stamp) or first.position in log.transcripts:
            requests = [*_turns(first), *requests[1:]]
        agent = agent_of(first.preamble.system_text).name
        sessions.append(Session("", tuple(requests), side_requests=() if sessions else side, agent=agent))
    yield sessions


def _with_replies_from(side: set[Request], logged: list[Request]) -> Iterator[Request]:
    """A request for a summary can be the only one to show the reply before it."""
    for request, following in zip(logged, [*logged[1:], None], strict=False):
        if following and following in side and request not in side and not request.reply:
            length = len(request.messages)
            rest = following.messages[length:] if following.messages[:length] == request.messages else ()
            if rest and rest[0].role == "assistant":
                request = replace(request, reply=rest[0])
        yield request


def preambles(source: Source) -> Iterator[Preamble]:
    """Of each request, even one that has no messages besides."""
    interner, bodies = Interner(), ChatBodies(source.gaps)
    for record in source.records():
        messages = bodies.read(record)[0] if is_request(record) else [record]
        # `replace` drops the shape as sent, which suits only the request that it came from.
        yield replace(interner.preamble(split_leading(messages)[0], body_of(record)))


class _Log:
    def __init__(self, source: Source) -> None:
        self.mender = Mender()
        self.transcripts: set[int] = set()
        """The positions of whole conversations, which end with the model's answer."""
        self._interner = Interner()
        self._bodies = ChatBodies(source.gaps)
        self._requests: dict[int, Request] = {}
        self._failed: dict[tuple[object, ...], int] = {}

    def requests(self) -> list[Request]:
        return [request for request in self._requests.values() if request.messages]

    def add(self, record: Json, position: int) -> None:
        body = body_of(record)
        messages, settings, outcome = self._bodies.read(record)
        _check_roles(messages)
        leading, wires = split_leading(messages)
        history = self._interner.messages(wires)
        reply = message_from(outcome.reply) if outcome.reply else None
        # In a request that was really sent, a closing answer is a prefilled start.
        was_sent = record.get("response") or "status" in record or body.keys() & _SENDING_OPTIONS
        if not was_sent and history and history[-1].role == "assistant":
            self.transcripts.add(position)
            reply = history.pop()
        time = record.get("time") if "format_version" in record else None
        request = Request(
            self._interner.preamble(leading, body, is_chat=messages is body.get("messages")),
            frozen(self.mender.mend(history)),
            reply,
            recorded_tokens=outcome.prompt_tokens,
            settings=settings,
            position=position,
            reply_tokens=outcome.reply_tokens,
            stamp=stamp(time, wires[-1:], outcome.reply) if as_text(time) else "",
        )
        # An attempt that failed and was sent again is not a turn.
        self._requests.pop(self._failed.pop((request.preamble.tools, *history), -1), None)
        if "response" in record and not reply:
            self._failed[(request.preamble.tools, *history)] = position
        self._requests[position] = request


def _records(values: Iterable[Any]) -> Iterator[Json]:
    """Records that each hold a request. Bare messages are gathered into one."""
    loose: list[Json] = []
    for value in values:
        records = records_in(value)
        yield from filter(is_request, records)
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


def _turns(whole: Request) -> Iterator[Request]:
    """The requests that a transcript implies: one for each reply in it, and then its own."""
    start = 0
    for index, message in enumerate(whole.messages):
        # A greeting that opens the history answers no request.
        if message.role == "assistant" and index:
            history = whole.messages[:index]
            turn = replace(whole, messages=history, reply=message, added=history[start:])
            yield replace(turn, recorded_tokens=None, reply_tokens=None)
            start = index + 1
    yield replace(whole, added=whole.messages[start:])
