"""What happened between two requests of a conversation: the reply, new messages, a compaction."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile

from harness.sessions.agents import OPENCODE_QUESTION
from harness.sessions.history import Mender
from harness.sessions.model import Compaction, Message, Request
from harness.sessions.pi_messages import SUMMARY_CLOSING, SUMMARY_OPENING

_SUMMARY = re.compile(
    rf"\A(?:{re.escape(SUMMARY_OPENING)}|Another language model started to solve this problem)"
    r"|(?:\A|</system-reminder>\s+)This session is being continued from a previous conversation"
)


class Gists(dict[Message, int]):
    """Numbers messages by what they say, overlooking thinking and cache marks, which come and go."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def __missing__(self, message: Message) -> int:
        key = message.role, message.text, message.call_id, repr(message.calls)
        self[message] = self._numbers.setdefault(key, len(self._numbers))
        return self[message]


def summary_length(messages: Sequence[Message]) -> int:
    """How many of the opening messages it takes to reach a summary in a wording that we know."""
    if messages[0].text == OPENCODE_QUESTION and len(messages) > 1:
        return 2
    # Codex puts the user's own earlier messages first.
    opening = takewhile(lambda message: message.role != "assistant", messages)
    return max((index for index, m in enumerate(opening, 1) if _SUMMARY.search(m.text)), default=0)


def follow(
    previous: Request, current: Request, summarised: bool, gists: Gists, mender: Mender
) -> tuple[Request, Request]:
    """The previous request with its reply, and the current one with `added` and `compaction`.

    `summarised` says that the current request opens with a summary, even if in unknown words.
    """
    old, new = previous.messages, current.messages
    kept = _align([gists[message] for message in old], [gists[message] for message in new])
    _forget_moved_reminder(kept, old, new)
    summary = _summary(new, kept, summarised)
    end = max(max(kept, default=-1) + 1, summary.stop)
    # Results at the start belong to a call that was kept: they are old ones, rewritten.
    tail = list(dropwhile(lambda message: message.role == "tool", new[end:]))
    abandoned = old[max(kept.values(), default=-1) + 1 :]
    went_back = not summary and any(message.role == "assistant" for message in abandoned)
    reply, resent = previous.reply, None
    if tail and tail[0].role == "assistant" and not went_back:
        resent = tail.pop(0)
        if reply is None or (gists[reply], reply.reasoning) == (gists[resent], resent.reasoning):
            reply = resent
    compaction = None
    if summary:
        survivors = set(kept.values())
        dropped = [message for index, message in enumerate(old) if index not in survivors]
        if reply and not resent:
            dropped += mender.mend([reply])
        compaction = Compaction(_summary_text(new[summary.start : summary.stop]), tuple(dropped))
    added = tuple(mender.after(reply, tail))
    return replace(previous, reply=reply), replace(current, added=added, compaction=compaction)


def _align(old: list[int], new: list[int]) -> dict[int, int]:
    """For each index in the new history that holds an old message, that message's old index."""
    places = defaultdict(list)
    for index, gist in enumerate(old):
        places[gist].append(index)
    kept, last = {}, -1
    for index, gist in enumerate(new):
        candidates = places.get(gist, [])
        if (found := bisect_right(candidates, last)) < len(candidates):
            kept[index] = last = candidates[found]
    return kept


def _forget_moved_reminder(kept: dict[int, int], old: Sequence[Message], new: Sequence[Message]) -> None:
    """Some agents end every request with the same note. It does not mark where the old history ends."""
    if len(kept) > 1:
        *_, before, last = kept
        if kept[before] == len(old) - 2 and last > before + 1 and new[before + 1].role == "assistant":
            del kept[last]


def _summary(new: Sequence[Message], kept: dict[int, int], summarised: bool) -> range:
    """The indexes of a summary that was not there before."""
    length = summary_length(new) or int(summarised)
    if length and length - 1 not in kept:
        return range(length - 1, length)
    # Otherwise a summary is text that stands where more messages stood, with old ones after it.
    start = next((index for index in range(len(new)) if index not in kept), len(new))
    stop = next((index for index in range(start, len(new)) if index in kept), start)
    is_text = all(message.role != "tool" and not message.calls for message in new[start:stop])
    if start < stop and is_text and kept[stop] - kept.get(start - 1, -1) - 1 > stop - start:
        return range(start, stop)
    return range(0)


def _summary_text(messages: Sequence[Message]) -> str:
    text = "\n\n".join(message.text for message in messages)
    return text.removeprefix(SUMMARY_OPENING).removesuffix(SUMMARY_CLOSING)
