"""Histories that a chat template will accept: every call followed by its result."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness.jsonfiles import LimitError
from harness.sessions.model import History, Message, ToolCall

MAX_MESSAGES = 20_000
"""In one request. Each request lists its history, so memory grows with the square of this."""
NO_RESULT = "No result provided"


def frozen(history: Sequence[Message]) -> History:
    if len(history) > MAX_MESSAGES:
        raise LimitError(f"A request holds over {MAX_MESSAGES:,} messages. Split the session.")
    return tuple(history)


class Mender:
    """Mends histories, using the same made-up message each time that it meets the same gap."""

    def __init__(self) -> None:
        self._made_up: dict[ToolCall | Message | tuple[Message, str], Message] = {}

    def mend(self, messages: Iterable[Message]) -> list[Message]:
        """Moves a late result up to its call, answers a call that has none, and turns a result
        that has no call into a user message."""
        groups: list[list[Message]] = []
        caller: list[Message] = []
        waiting: dict[str, deque[ToolCall]] = defaultdict(deque)
        for message in messages:
            if message.role == "tool":
                if call := self._answered(waiting, message):
                    caller.append(self._with_id(message, call))
                else:
                    groups.append([self._made_up.setdefault(message, Message("user", message.text))])
                continue
            groups.append([message])
            if message.role == "assistant":
                caller += self._missing(waiting)
                caller, waiting = groups[-1], defaultdict(deque)
                for call in message.calls:
                    waiting[call.id].append(call)
        caller += self._missing(waiting)
        return [message for group in groups for message in group]

    def after(self, reply: Message | None, messages: Iterable[Message]) -> list[Message]:
        """What follows a reply, mended."""
        return self.mend([reply, *messages])[1:] if reply else self.mend(messages)

    @staticmethod
    def _answered(waiting: dict[str, deque[ToolCall]], result: Message) -> ToolCall | None:
        # A result with no id, as Ollama's clients send, answers the first open call.
        key = result.call_id if result.call_id else next(iter(waiting), "")
        if key not in waiting:
            return None
        call = waiting[key].popleft()
        if not waiting[key]:
            del waiting[key]
        return call

    def _with_id(self, result: Message, call: ToolCall) -> Message:
        if result.call_id == call.id:
            return result
        # A log shares one object among equal results, which may answer different calls.
        return self._made_up.setdefault((result, call.id), replace(result, call_id=call.id))

    def _missing(self, waiting: dict[str, deque[ToolCall]]) -> list[Message]:
        return [
            self._made_up.setdefault(call, Message("tool", NO_RESULT, call_id=call.id))
            for calls in waiting.values()
            for call in calls
        ]
