"""Sorts a log's requests into conversations."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from harness.sessions.history import Mender
from harness.sessions.model import Message, Request
from harness.sessions.succession import Gists, follow, summary_length


@dataclass(eq=False)
class _Conversation:
    requests: list[Request] = field(default_factory=list)
    end: int = 0
    """The number of its latest history among all prefixes."""


def conversations(
    logged: Sequence[Request], side: set[Request], transcripts: set[int], mender: Mender
) -> list[list[Request]]:
    """`transcripts` has the positions of whole conversations, which only an extension can continue."""
    sorter = _Sorter(mender)
    after_side_request = False
    for request in logged:
        if request not in side:
            sorter.add(request, after_side_request, request.position in transcripts)
        after_side_request = request in side
    return [conversation.requests for conversation in sorter.found]


class _Sorter:
    def __init__(self, mender: Mender) -> None:
        self.found: list[_Conversation] = []
        self._mender = mender
        self._gists = Gists()
        self._prefixes: dict[tuple[int, int], int] = {}
        self._by_end: dict[int, _Conversation] = {}
        self._by_opening: dict[int, _Conversation] = {}
        self._by_pair: dict[tuple[int, int], _Conversation] = {}
        self._by_setup: dict[Hashable, _Conversation] = {}

    def add(self, request: Request, after_side_request: bool, is_transcript: bool) -> None:
        prefixes = list(self._number_prefixes(request.messages))
        pairs = list(self._pairs(request.messages))
        home = self._extended(request, prefixes, is_transcript)
        summarised = False
        if home is None and not is_transcript:
            home = next((self._by_pair[pair] for pair in reversed(pairs) if pair in self._by_pair), None)
            home = home or self._opened(request, prefixes)
            # A summary can replace everything. A new conversation, though, would hold no reply yet.
            if home is None and (summary_length(request.messages) or (after_side_request and pairs)):
                home = next((self._by_setup[key] for key in _setups(request) if key in self._by_setup), None)
                summarised = True
        if home is None:
            home = _Conversation([replace(request, added=request.messages)])
            self.found.append(home)
            if len(prefixes) > 1 and not pairs:
                # The last message may be a reminder that the next request leaves out.
                self._by_opening[prefixes[-2]] = home
        else:
            home.requests[-1:] = follow(home.requests[-1], request, summarised, self._gists, self._mender)
            if self._by_end.get(home.end) is home:
                del self._by_end[home.end]
        home.end = prefixes[-1]
        self._by_end[home.end] = home
        self._by_pair.update(dict.fromkeys(pairs, home))
        self._by_setup.update(dict.fromkeys(_setups(request), home))

    def _extended(self, request: Request, prefixes: list[int], is_transcript: bool) -> _Conversation | None:
        """The conversation whose latest history this one begins with."""
        for length in range(len(prefixes), 0, -1):
            if home := self._by_end.get(prefixes[length - 1]):
                last, rest = home.requests[-1], request.messages[length:]
                answered = bool(rest) and rest[0].role == "assistant"
                if answered and last.reply and is_transcript:
                    if self._gists[rest[0]] == self._gists[last.reply]:
                        return home
                # Two conversations can open with the same words; a retry is of a request left unanswered.
                elif (
                    answered
                    or (not last.reply and last.preamble is request.preamble)
                    or (not is_transcript and any(m.role == "assistant" for m in last.messages))
                ):
                    return home
        return None

    def _opened(self, request: Request, prefixes: list[int]) -> _Conversation | None:
        """The conversation whose only request this one answers, less that request's last message."""
        length = next((index for index, m in enumerate(request.messages) if m.role == "assistant"), 0)
        home = self._by_opening.get(prefixes[length - 1]) if length else None
        return home if home and len(home.requests) == 1 else None

    def _number_prefixes(self, messages: Sequence[Message]) -> Iterator[int]:
        number = 0
        for message in messages:
            number = self._prefixes.setdefault((number, self._gists[message]), len(self._prefixes) + 1)
            yield number

    def _pairs(self, messages: Sequence[Message]) -> Iterator[tuple[int, int]]:
        """Each reply with a neighbour. One message alone, such as "Done.", could be anyone's."""
        for first, second in pairwise(messages):
            if "assistant" in (first.role, second.role):
                yield self._gists[first], self._gists[second]


def _setups(request: Request) -> tuple[Hashable, Hashable]:
    """The preamble, and failing that the tools, since a prompt can hold the time."""
    return request.preamble, request.preamble.tools
