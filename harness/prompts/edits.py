"""What new messages do to the end of a prompt's text, found by rendering a short excerpt."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from harness.prompts import probing
from harness.prompts.template import Template
from harness.sessions.model import History, Message


class Edits:
    def __init__(self, template: Template) -> None:
        self._template = template
        self._edit = cache(self._find_edit)

    def between(self, earlier: History, later: History) -> tuple[str, str] | None:
        """What to remove from the earlier prompt's end, and what to put there. None if more changes."""
        if later[: len(earlier)] != earlier:
            return None
        added = later[len(earlier) :]
        excerpt = _excerpt(earlier, added)
        return self._edit(excerpt, added) if excerpt else None

    def _find_edit(self, excerpt: History, added: History) -> tuple[str, str] | None:
        """Under the sentinel preamble, so that cells with different preambles share the work."""
        before = self._template.render(probing.PREAMBLE, excerpt)
        after = self._template.render(probing.PREAMBLE, excerpt + added)
        same = common_prefix_chars(before, after)
        moves_preamble = max(before.rfind(probing.SENTINEL), after.rfind(probing.SENTINEL)) >= same
        return None if moves_preamble else (before[same:], after[same:])


def common_prefix_chars(first: str, second: str) -> int:
    size = min(len(first), len(second))
    return bisect_left(range(size), True, key=lambda index: not second.startswith(first[: index + 1]))


def _excerpt(history: History, added: History) -> History:
    """The part of the history that the added messages can affect; empty if it has no user message."""

    def last(before: int, wanted: Callable[[Message], bool]) -> int:
        return next((index for index in range(before - 1, -1, -1) if wanted(history[index])), -1)

    if any(map(_ends_turn, added)) or any(message.role in ("user", "system") for message in added):
        # The end of a turn is when templates go back and drop its reasoning.
        ended = last(len(history), _ends_turn)
        return history[max(0, last(ended, lambda message: message.role == "user")) :]
    user = last(len(history), lambda message: message.role == "user")
    reply = last(len(history), lambda message: message.role == "assistant")
    return () if user < 0 else (history[user], *history[max(reply, user + 1) :])


def _ends_turn(message: Message) -> bool:
    return message.role == "assistant" and not message.calls
