"""Histories as exchanges: a message with the results of its calls. Steps keep or drop one whole."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise, takewhile

from harness.sessions.model import History, Message, Request, ToolCall

Exchange = History


def spans(history: Sequence[Message]) -> list[range]:
    """Where each exchange is."""
    starts = [index for index, message in enumerate(history) if message.role != "tool" or not index]
    return [range(start, stop) for start, stop in pairwise([*starts, len(history)])]


def exchanges(history: History) -> list[Exchange]:
    return [history[span.start : span.stop] for span in spans(history)]


def answered(exchange: Exchange) -> Iterator[tuple[ToolCall, Message]]:
    waiting = list(exchange[0].calls)
    for result in exchange[1:]:
        if call := next((call for call in waiting if call.id == result.call_id), None):
            waiting.remove(call)
            yield call, result


def with_results(exchange: Exchange, change: Callable[[ToolCall, Message], str]) -> Exchange:
    changed = {result: with_text(result, change(call, result)) for call, result in answered(exchange)}
    return tuple(changed.get(message, message) for message in exchange)


def with_text(message: Message, text: str) -> Message:
    return message if text == message.text else replace(message, text=text)


def last_reply_at(history: History) -> int:
    """The index of the last assistant message, or -1."""
    return next((at for at in range(len(history) - 1, -1, -1) if history[at].role == "assistant"), -1)


def current_request(history: History) -> History:
    """The last run of user messages, since agents put reminders beside what the user typed."""
    end = next((at for at in range(len(history), 0, -1) if history[at - 1].role == "user"), 0)
    run = takewhile(lambda message: message.role in ("user", "system"), reversed(history[:end]))
    return tuple(message for message in run if message.role == "user")[::-1]


def request_text(history: History) -> str:
    return "\n".join(message.text for message in current_request(history))


def rewritten(requests: Sequence[Request], change: Callable[[Exchange], Exchange]) -> list[Request]:
    """`change` applied wherever an exchange appears. It meets a reply first without its results."""
    change = cache(change)

    def each(history: History) -> History:
        return tuple(chain.from_iterable(map(change, exchanges(history))))

    done: list[Request] = []
    for before, request in zip([None, *requests], requests, strict=False):
        known = len(before.messages) if before else 0
        if before and request.messages[:known] == before.messages:
            messages = done[-1].messages + each(request.messages[known:])
        else:
            messages = each(request.messages)
        added = each((before.reply, *request.added))[1:] if before and before.reply else each(request.added)
        compaction = request.compaction and replace(
            request.compaction, dropped=each(request.compaction.dropped)
        )
        reply = request.reply and change((request.reply,))[0]
        done.append(replace(request, messages=messages, added=added, compaction=compaction, reply=reply))
    return done


def with_messages_replaced(requests: Sequence[Request], new: Mapping[Message, Message]) -> list[Request]:
    return rewritten(requests, lambda exchange: tuple(new.get(message, message) for message in exchange))


def with_runs_merged(
    requests: Sequence[Request],
    continues: Callable[[Exchange, Exchange], bool],
    merge: Callable[[list[Exchange]], Exchange],
) -> list[Request]:
    """Each run of exchanges becomes one, made at its first request; its other requests are dropped.

    This reads replies and later results, so what it gives is an upper bound.
    """
    kept = list(requests[:1])
    merged: dict[Message, Exchange] = {}
    run: list[Exchange] = []
    for request, following in pairwise(requests):
        results = tuple(takewhile(lambda message: message.role == "tool", following.added))
        exchange = (request.reply, *results) if request.reply else ()
        undisturbed = not request.compaction and all(message.role == "tool" for message in request.added)
        if results and exchange and run and undisturbed and continues(run[-1], exchange):
            run.append(exchange)
            merged |= {exchange[0]: (), run[0][0]: merge(run)}
            kept[-1] = replace(following, added=run[0][1:] + following.added[len(results) :])
        else:
            run = [exchange] if results and exchange else []
            kept.append(following)
    return rewritten(kept, lambda exchange: merged.get(exchange[0], exchange))
