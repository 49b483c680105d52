"""One conversation's requests, built up as a reader meets its messages in order."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from harness.jsonvalues import Json
from harness.sessions.chat import message_from
from harness.sessions.history import Mender, frozen
from harness.sessions.model import Compaction, Message, Preamble, Request, Session
from harness.sessions.succession import Gists

CLEARED = "[Old tool result content cleared]"
"""What Claude Code and OpenCode send in place of a result that they pruned."""


class Thread:
    def __init__(self) -> None:
        self._requests: list[Request] = []
        self._mender = Mender()
        self._history: list[Message] = []
        self._reply: Message | None = None
        self._pending: list[Message] = []
        """What came after `_reply`. It joins the history once no more results can come."""
        self._added: list[Message] = []
        self._copied = 0
        self._compaction: Compaction | None = None
        self._summary: Sequence[Message] = ()

    def add(self, wires: Iterable[Json]) -> list[Message]:
        messages = list(map(message_from, wires))
        self._pending += messages
        return messages

    def history(self) -> list[Message]:
        """As it would be sent now. Change it only through `rewrite`."""
        new = self._mender.after(self._reply, self._pending)
        self._history += new
        self._added += new
        self._reply, self._pending = None, []
        return self._history

    def ask(self, preamble: Preamble, reply: Json | None, **fields: Any) -> Message | None:
        """A request was sent, and `reply` came back, or None if it failed. `fields` are the Request's."""
        message = message_from(reply) if reply else None
        if not self.history():
            # A reply with nothing before it has lost its request.
            self._pending += filter(None, [message])
            return message
        sent = frozen(self._history), message, tuple(self._added), self._compaction
        self._requests.append(Request(preamble, *sent, copied=self._copied, **fields))
        self._added, self._copied, self._compaction, self._reply = [], 0, None, message
        self._history += filter(None, [message])
        return message

    def inherit(self, reply: Json | None) -> Message | None:
        """A reply whose request belongs to another session."""
        self.history()
        self._reply, self._compaction = message_from(reply) if reply else None, None
        self._history += filter(None, [self._reply])
        self._added += filter(None, [self._reply])
        self._copied = len(self._added)
        return self._reply

    def rewrite(self, history: Sequence[Message], summary: Sequence[Message] = ()) -> None:
        """Replaces the history. In a compaction, `summary` is the new messages that stand for the old."""
        old, gists = self.history(), Gists()
        # What is sent again stays the same object, even where the recording wrote it out again.
        places: dict[int, deque[Message]] = defaultdict(deque)
        for message in old:
            places[gists[message]].append(message)
        kept = []
        for message in history:
            if same := places[gists[message]]:
                message = message if message in same else same[0]
                same.remove(message)
            # A file that starts at a summary has no other history to show for it.
            elif not old or (summary and message.role in ("system", "user") and message not in summary):
                self._added.append(message)
            kept.append(message)
        self._history = self._mender.mend(kept)
        if summary:
            survivors = set(kept)
            dropped = [message for message in old if message not in survivors]
            if self._compaction:
                # Two compactions with no request between them count as one.
                dropped = [*self._compaction.dropped, *(m for m in dropped if m not in self._summary)]
            self._compaction = Compaction(summary[-1].text, tuple(dropped)) if dropped else None
            self._summary = summary

    def session(self, **fields: Any) -> list[Session]:
        """The session with these fields, or nothing if no request was sent."""
        if not self._requests:
            return []
        # Calls that no request led to or followed were still made.
        late = [call for m in (*self._added[self._copied :], *self._pending) for call in m.calls]
        last = replace(self._requests[-1], other_calls=(*self._requests[-1].other_calls, *late))
        return [Session("", (*self._requests[:-1], last), **fields)]

    def replace_results(self, texts: Mapping[Message, str]) -> None:
        """Sends other text for these results from now on."""
        self._history = [replace(m, text=texts[m]) if m in texts else m for m in self.history()]
