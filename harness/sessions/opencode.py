"""OpenCode sessions, as its export holds them: messages made of parts, with a call and its result in one."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text, dig, total
from harness.sessions.agents import OPENCODE, OPENCODE_QUESTION
from harness.sessions.chat import (
    IMAGE,
    assistant_wire,
    call_wire,
    message_from,
    result_wire,
    text_of,
    user_wire,
)
from harness.sessions.copies import stamp
from harness.sessions.model import Message, Preamble, Session
from harness.sessions.source import Source
from harness.sessions.thread import CLEARED, Thread

_PART_TYPES = "text reasoning tool file step-start step-finish compaction subtask agent patch snapshot retry"
_INTERRUPTED = "[Tool execution was interrupted]"


def recognises(head: list[Json]) -> bool:
    return any(dig(record, "info", "id") and "messages" in record for record in head)


def read(source: Source) -> Iterator[list[Session]]:
    for record in source.records():
        yield sessions_of(
            as_objects(record.get("messages")), source, subagent=bool(dig(record, "info", "parentID"))
        )


def sessions_of(messages: Iterable[Json], source: Source, subagent: bool) -> list[Session]:
    """Each message is `{info, parts}`, or in version 2 flat with a `type`."""
    reader = _Reader()
    for position, message in enumerate(messages):
        for info, parts in _from_version_2(message) if "type" in message else [_unpacked(message)]:
            if info.get("role") in ("system", "user", "assistant"):
                reader.add(info, parts, position)
                source.note_unknown(sum(part.get("type") not in _PART_TYPES.split() for part in parts))
            else:
                source.note_unknown()
    return reader.thread.session(agent=OPENCODE.name, subagent=subagent)


def _unpacked(message: Json) -> tuple[Json, list[Json]]:
    return as_object(message.get("info")), as_objects(message.get("parts"))


def _from_version_2(message: Json) -> Iterator[tuple[Json, list[Json]]]:
    def saying(role: str, *keys: str) -> tuple[Json, list[Json]]:
        text = "\n\n".join(filter(None, (text_of(message.get(key)) for key in keys)))
        return message | {"role": role, "summary": role == "assistant"}, [{"type": "text", "text": text}]

    if message["type"] == "assistant":
        parts = as_objects(message.get("content"))
        yield (
            message | {"role": "assistant"},
            [p | {"tool": p.get("name"), "callID": p.get("id")} for p in parts],
        )
    elif message["type"] == "compaction":
        yield {"role": "user"}, [{"type": "compaction"}]
        yield saying("assistant", "summary", "recent")
    elif message["type"] in ("user", "synthetic", "system", "shell"):
        yield saying("system" if message["type"] == "system" else "user", "text", "command", "output")


class _Reader:
    def __init__(self) -> None:
        self.thread = Thread()
        self._preamble = Preamble((), (), partial=True)
        self._made: list[Message] = []
        self._starts: dict[str, int] = {}
        """By a message's id, where what it gave starts in `_made`."""
        self._tail_start = 0
        """In `_made`, the first message that the coming compaction keeps."""
        self._pruned: list[tuple[int, int, Message]] = []
        """A heap of results by the time at which they were cleared."""

    def add(self, info: Json, parts: list[Json], position: int) -> None:
        self._starts[as_text(info.get("id"))] = len(self._made)
        if info.get("role") != "assistant":
            if compaction := _of_type(parts, "compaction"):
                first = as_text(compaction[0].get("tail_start_id"))
                self._tail_start = self._starts.get(first, len(self._made)) if first else len(self._made)
            elif texts := list(filter(None, map(_sent_text, parts))):
                self._made += self.thread.add([user_wire(texts, info["role"])])
        elif info.get("summary") is True:
            if not info.get("error") and (summary := _joined(parts, "text")):
                self._compact(summary)
        else:
            self._prune(as_count(dig(info, "time", "created")))
            steps = _steps(parts)
            for step in steps:
                finish = _of_type(step, "step-finish") or [info if len(steps) == 1 else {}]
                self._step(info, step, as_object(finish[0].get("tokens")), position)

    def _step(self, info: Json, parts: list[Json], tokens: Json, position: int) -> None:
        tools, text = _of_type(parts, "tool"), _joined(parts, "text")
        calls = [
            call_wire(part.get("callID"), part.get("tool"), dig(part, "state", "input")) for part in tools
        ]
        is_kept = (text or calls) and (
            not info.get("error") or dig(info, "error", "name") == "MessageAbortedError"
        )
        reply = assistant_wire(text, _joined(parts, "reasoning"), calls)
        # A fork gives its copies new ids, but keeps their times.
        time, before = dig(info, "time", "created"), [message.text for message in self.thread.history()[-1:]]
        opening = next(filter(None, (part.get("callID") or part.get("text") for part in parts)), None)
        message = self.thread.ask(
            self._preamble,
            reply if is_kept else None,
            recorded_tokens=total(tokens | as_object(tokens.get("cache")), "input", "read", "write"),
            reply_tokens=total(tokens, "output", "reasoning"),
            position=position,
            other_calls=() if is_kept else message_from(reply).calls,
            stamp=stamp(time, before, opening) if time else "",
        )
        if message:
            results = self.thread.add(map(_result, tools))
            self._made += [message, *results]
            for part, result in zip(tools, results, strict=True):
                if cleared := as_count(dig(part, "state", "time", "compacted")):
                    heappush(self._pruned, (cleared, id(result), result))

    def _prune(self, time: int) -> None:
        due = {}
        while self._pruned and self._pruned[0][0] <= time:
            due[heappop(self._pruned)[2]] = CLEARED
        if due:
            self.thread.replace_results(due)

    def _compact(self, summary: str) -> None:
        history = self.thread.history()
        tail = set(self._made[self._tail_start :])
        start = next((index for index, message in enumerate(history) if message in tail), len(history))
        pair = [message_from(user_wire([OPENCODE_QUESTION])), message_from(assistant_wire(summary, "", ()))]
        self.thread.rewrite([*pair, *history[start:]], pair)


def _of_type(parts: list[Json], kind: str) -> list[Json]:
    return [part for part in parts if part.get("type") == kind]


def _joined(parts: list[Json], kind: str) -> str:
    return "".join(as_text(part.get("text")) for part in _of_type(parts, kind))


def _steps(parts: list[Json]) -> list[list[Json]]:
    """One list of parts for each request."""
    steps: list[list[Json]] = [[]]
    for part in parts:
        if part.get("type") == "step-start" and _of_type(steps[-1], "step-start"):
            steps.append([])
        steps[-1].append(part)
    return steps


def _sent_text(part: Json) -> str:
    if part.get("type") == "file":
        # The content of a text file or a folder is in a text part beside it.
        if (mime := as_text(part.get("mime"))) in ("text/plain", "application/x-directory"):
            return ""
        return IMAGE if "image" in mime else "[file]"
    return as_text(part.get("text")) if part.get("type") == "text" and not part.get("ignored") else ""


def _result(part: Json) -> Json:
    state = as_object(part.get("state"))
    if state.get("status") == "completed":
        attached = map(_sent_text, as_objects(state.get("attachments")))
        text = text_of([text_of(state.get("output", state.get("content"))), *attached])
        return result_wire(part.get("callID"), text, dig(state, "metadata", "exit") not in (None, 0))
    error = as_text(dig(state, "error", "message") or state.get("error"))
    return result_wire(part.get("callID"), error or _INTERRUPTED, failed=True)
