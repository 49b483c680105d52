"""Codex rollouts: a list of Responses API items, among events that mostly repeat them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Any

from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text, dig, records_in, total
from harness.sessions import responses
from harness.sessions.agents import CODEX, injected_parts
from harness.sessions.chat import is_preamble, message_from, role_of, split_leading, user_wire
from harness.sessions.copies import stamp
from harness.sessions.interning import Interner
from harness.sessions.model import Message, Preamble, Session
from harness.sessions.source import Source
from harness.sessions.thread import Thread

_RECORD_TYPES = ("session_meta", "response_item", "turn_context", "event_msg")
_KEPT_USER_CHARACTERS = 4 * 20_000
_UNIQUE_ID_CHARACTERS = 16
"""Shorter ids, such as a local server's `call_0`, come up again in other sessions."""


def recognises(head: list[Json]) -> bool:
    return any(
        (record.get("type") in _RECORD_TYPES and "payload" in record)
        or record.get("record_type") == "state"
        or (record.keys() >= {"id", "timestamp", "instructions"} and "type" not in record)
        for record in head
    )


def read(source: Source) -> Iterator[list[Session]]:
    rollout = _Rollout()
    for record in source.records():
        rollout.add(record)
    player = _Player(rollout.meta, source)
    for position, event in enumerate(rollout.events):
        player.play(event, position)
    yield player.thread.session(agent=CODEX.name, subagent=bool(dig(rollout.meta, "source", "subagent")))


@dataclass
class _Response:
    items: list[Json] = field(default_factory=list)
    usage: Any = None


class _Rollout:
    """Gathers the model's items into responses, each with its usage, and keeps the rest that matters."""

    def __init__(self) -> None:
        self.meta: Json = {}
        self.events: list[_Response | Json] = []
        self._open: _Response | None = None
        self._uncounted: _Response | None = None
        self._early_usage: Any = None
        self._total_usage: Any = None
        self._has_usage_records = False

    def add(self, record: Json) -> None:
        kind, payload = record.get("type"), as_object(record.get("payload"))
        if "payload" not in record:
            # The first versions wrote a header and then bare items.
            kind, payload = "response_item" if kind else "session_meta", record
        if kind == "session_meta":
            self.meta = self.meta or payload
        elif kind == "response_item" and payload.get("type") not in (None, "ghost_snapshot"):
            self._item(payload)
        elif kind == "token_usage_record":
            self._has_usage_records = True
            self._count(payload.get("usage"))
        elif kind == "compacted":
            self._drop_summary_reply(as_text(payload.get("message")))
            self._close(payload | {"type": "compacted"})
        elif payload.get("type") == "thread_rolled_back":
            self._close(payload)
        elif payload.get("type") == "token_count" and not self._has_usage_records:
            # Some versions write each count twice.
            if (so_far := dig(payload, "info", "total_token_usage")) != self._total_usage or not so_far:
                self._count(dig(payload, "info", "last_token_usage"))
            self._total_usage = so_far or self._total_usage

    def _item(self, item: Json) -> None:
        if not responses.is_from_model(item):
            self._close(item)
            return
        if self._open is None:
            self._open, self._early_usage = _Response(usage=self._early_usage), None
            self._uncounted = None if self._open.usage else self._open
            self.events.append(self._open)
        self._open.items.append(item)

    def _close(self, event: Json) -> None:
        self.events.append(event)
        self._open = None
        if not as_text(event.get("type")).endswith("_output"):
            self._uncounted = self._early_usage = None

    def _count(self, usage: Any) -> None:
        """By version, a count comes before its response, straight after it, or after the results."""
        if not total(usage, "input_tokens"):
            return
        if self._uncounted:
            self._uncounted.usage = usage
        else:
            self._early_usage = usage
        self._open = self._uncounted = None

    def _drop_summary_reply(self, summary: str) -> None:
        """The reply that wrote the summary answered a request that is not recorded."""
        if self.events and isinstance(last := self.events[-1], _Response):
            text = as_text(dig(responses.reply_wire(last.items), "content"))
            if text and summary.endswith(text):
                self.events.pop()


class _Player:
    def __init__(self, meta: Json, source: Source) -> None:
        self.thread = Thread()
        self._source = source
        self._interner = Interner(CODEX)
        base = as_text(dig(meta, "base_instructions", "text") or meta.get("instructions"))
        self._base = [user_wire([base], "developer")] if base else []
        self._tools = {"tools": records_in(meta.get("dynamic_tools"))}
        self._leading: list[Json] = []
        self._preamble: Preamble | None = None
        """Set by the first message that is not part of it."""
        self._is_whole = not meta.get("history_base")
        source.gaps["earlier part that is in another file"] += not self._is_whole

    def play(self, event: _Response | Json, position: int) -> None:
        if isinstance(event, _Response):
            self._respond(event, position)
        elif event["type"] == "compacted":
            self._compact(event)
        elif event["type"] == "thread_rolled_back":
            history = self.thread.history()
            turns = [index for index, message in enumerate(history) if _is_typed(message)]
            if turns and (number := as_count(event.get("num_turns"))):
                self.thread.rewrite(history[: turns[-number:][0]])
        elif (wire := responses.input_wire(event)) is None:
            self._source.note_unknown(not role_of(event))
        elif self._preamble is None and is_preamble(wire):
            self._leading.append(wire)
        else:
            self._settled_preamble()
            self.thread.add([wire])

    def _settled_preamble(self) -> Preamble:
        if self._preamble is None:
            leading = self._base + self._leading
            self._preamble = self._interner.preamble(leading, self._tools, partial=True, is_chat=False)
        return self._preamble

    def _respond(self, response: _Response, position: int) -> None:
        # A fork can write new times, so only ids tell its copies.
        first = (as_text(item.get("call_id") or item.get("id")) for item in response.items)
        known_by = next((name for name in first if len(name) >= _UNIQUE_ID_CHARACTERS), "")
        self.thread.ask(
            self._settled_preamble(),
            responses.reply_wire(response.items),
            recorded_tokens=total(response.usage, "input_tokens") if self._is_whole else None,
            reply_tokens=total(response.usage, "output_tokens"),
            position=position,
            other_calls=responses.hosted_calls(response.items),
            stamp=known_by and stamp(known_by),
        )

    def _compact(self, event: Json) -> None:
        text = as_text(event.get("message"))
        if items := as_objects(event.get("replacement_history")):
            self._leading, wires = split_leading(list(responses.wires_of(items)))
            self._preamble, kept = None, list(map(message_from, wires))
        else:
            typed = [message for message in reversed(self.thread.history()) if _is_typed(message)]
            sizes = takewhile(_KEPT_USER_CHARACTERS.__ge__, accumulate(len(m.text) for m in typed))
            kept = typed[: len(list(sizes))][::-1]
        summary = next((message for message in kept if text and message.text.endswith(text)), None)
        if summary is None:
            self._source.gaps["encrypted summary(s)"] += not text
            kept.append(summary := message_from(user_wire([text or "[summary]"])))
        self._settled_preamble()
        self.thread.rewrite(kept, [summary])
        self._is_whole = True


def _is_typed(message: Message) -> bool:
    is_notice = message.text.startswith(
        ("<subagent_notification>", "<turn_aborted>", "Another language model")
    )
    return message.role == "user" and not is_notice and not injected_parts([message.text])
