"""Leaves out the requests that a fork, a resume or a second export copied, and counts each call once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from hashlib import blake2b

from harness.sessions.model import Message, Preamble, Request, Session, ToolCall


def stamp(*recorded: object) -> str:
    """A short digest of values from a recording."""
    return _digest(b"", *map(repr, recorded)).hex()


def _digest(before: bytes, *texts: str) -> bytes:
    return blake2b(before + "\0".join(texts).encode(errors="replace"), digest_size=12).digest()


def _extended(history: bytes, message: Message) -> bytes:
    calls = (f"{call.id} {call.name} {call.arguments}" for call in message.calls)
    return _digest(history, message.role, message.text, *calls)


def _preamble_digest(preamble: Preamble) -> bytes:
    # What an agent records of a partial preamble can be the fork's own, over requests that it copied.
    return b"" if preamble.partial else _digest(b"", preamble.system_text, repr(preamble.tools))


class Copies:
    """Remembers only digests. A request is known by its stamp, or else by all that it sent and got back."""

    def __init__(self) -> None:
        self.count = 0
        """Requests left out so far."""
        self._seen: set[bytes] = set()

    def own(self, sessions: Sequence[Session]) -> list[Session]:
        """Each of a file's sessions less what earlier files held. A repeat within a file is a retry."""
        file = _File(self._seen)
        kept = [file.own(session) for session in sessions]
        self.count += sum(len(s.requests) for s in sessions) - sum(len(s.requests) for s in kept)
        self._seen |= file.met
        return kept


class _File:
    def __init__(self, seen: set[bytes]) -> None:
        self.met: set[bytes] = set()
        self._seen = seen
        self._preamble_digest = cache(_preamble_digest)

    def own(self, session: Session) -> Session:
        requests: list[Request] = []
        calls: Counter[str] = Counter()
        history = b""
        inherited: list[Message] = []
        for request in session.requests:
            copied = request.copied
            for index, message in enumerate(request.added):
                history = _extended(history, message)
                # A log that starts midway holds replies whose own requests may be in another file.
                if message.role == "assistant" and index >= request.copied:
                    if b"said" + history in self._seen:
                        copied = index + 1
                    else:
                        calls.update(call.name for call in message.calls)
                        self.met.update((b"said" + history, b"counted" + history))
            asked = self._preamble_digest(request.preamble) + history
            if request.reply:
                history = _extended(history, request.reply)
                self.met.add(b"said" + history)
            identity = self._preamble_digest(request.preamble) + (request.stamp.encode() or history)
            if not request.reply or b"counted" + history not in self._seen:
                calls.update(call.name for call in self._new_calls(request, identity))
            if self._is_copy(request, identity, asked):
                inherited += request.new_messages
                continue
            if inherited or copied != request.copied:
                request = replace(request, added=(*inherited, *request.added), copied=len(inherited) + copied)
                inherited = []
            requests.append(request)
        return replace(session, requests=tuple(requests), tool_calls=calls)

    def _is_copy(self, request: Request, identity: bytes, asked: bytes) -> bool:
        if request.stamp:
            return not self._is_new(identity)
        # The last request of one file can be an earlier one of another, which also has its reply.
        if request.reply:
            self.met.add(asked)
            return not self._is_new(b"answered" + identity) or b"open" + asked in self._seen
        self.met.add(b"open" + asked)
        return not self._is_new(asked)

    def _new_calls(self, request: Request, identity: bytes) -> Iterator[ToolCall]:
        """One by one, since a copy can have been made while the reply was still being written."""
        repeats: Counter[str] = Counter()
        for call in (*(request.reply.calls if request.reply else ()), *request.other_calls):
            repeats[call.id] += 1
            if self._is_new(_digest(identity, call.id, str(repeats[call.id]))):
                yield call

    def _is_new(self, key: bytes) -> bool:
        self.met.add(key)
        return key not in self._seen
