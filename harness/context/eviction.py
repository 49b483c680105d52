"""Makes a history fit below the window less the reserve, by the fewest evictions in a given order."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice

from harness.context.condition import Condition
from harness.sessions.model import History, Message

Eviction = dict[int, Message | None]
"""Places in the history to what takes their place."""
GAP = Message("user", "[Earlier messages were dropped to fit the window.]")
"""Opens a history that would otherwise not start with the user, which many templates refuse."""
_STUB = "[Dropped to fit the window.]"


def fitted(history: History, evictions: Iterable[Eviction], fits: Callable[[History], bool]) -> History:
    """After all the evictions, if fewer are not enough."""
    source, taken = iter(evictions), list[Eviction]()

    @cache
    def after(count: int) -> History:
        changes = {at: message for eviction in taken[:count] for at, message in eviction.items()}
        messages: list[Message | None] = list(history)
        for at, message in changes.items():
            messages[at] = message
        return opened(tuple(filter(None, messages))) if count else history

    low = 0
    while not fits(after(len(taken))):
        low = len(taken) + 1
        taken += islice(source, max(1, len(taken)))
        if len(taken) < low:
            return after(len(taken))
    return after(low + bisect_left(range(low, len(taken)), True, key=lambda count: fits(after(count))))


def opened(history: History) -> History:
    return history if history and history[0].role == "user" else (GAP, *history)


def oldest_first(spans: Iterable[range]) -> Iterator[Eviction]:
    return (dict.fromkeys(span) for span in spans)


class Priorities:
    """The lowest weight goes first, and among equals the oldest."""

    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self._unreasoned = cache(lambda message: replace(message, reasoning=""))
        self._stub = cache(lambda message: replace(message, text=_STUB))

    def evictions(self, history: History, spans: Iterable[range]) -> Iterator[Eviction]:
        weights = self._condition
        whole = {"system": 1.0, "user": weights.user_weight}
        order: list[tuple[float, int, int, range | int]] = []
        for span in spans:
            head = history[span.start]
            weight = whole.get(head.role, weights.assistant_weight)
            results = [at for at in span[1:] if len(history[at].text) > len(_STUB)]
            # A call cannot go while its result stays.
            weight = max(weight, weights.tool_weight) if results else weight
            if head.reasoning and weights.reasoning_weight <= weight:
                order.append((weights.reasoning_weight, span.start, -1, span.start))
            order += [(weights.tool_weight, span.start, at, at) for at in results]
            order.append((weight, span.start, span.stop, span))
        for *_, place in sorted(order):
            if isinstance(place, range):
                yield dict.fromkeys(place)
            else:
                message = history[place]
                yield {place: self._stub(message) if message.role == "tool" else self._unreasoned(message)}
