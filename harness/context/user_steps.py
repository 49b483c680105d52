"""Steps that users write in Python, and the checks on what they return."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from harness.context.exchanges import Exchange, current_request, exchanges
from harness.errors import UserError
from harness.sessions.model import Message, Preamble, Request, Section, ToolCall
from harness.tools.definition import Tool

UserStep = Callable[[Request], Request]
"""Gets a request without its reply, and returns it with another `preamble` or other `messages`."""
T = TypeVar("T")


def check_names(names: Iterable[str], steps: Mapping[str, UserStep]) -> None:
    for name in names:
        if name not in steps:
            given = f"Those given are: {', '.join(steps)}." if steps else "A scenario alone runs no code."
            raise UserError(f"No step is called {name!r}. {given} Pass it to run_scenario in steps.")


def with_user_step(requests: Iterable[Request], name: str, step: UserStep) -> Iterator[Request]:
    known: dict[Hashable, Any] = {}

    def one(key: Hashable, value: T) -> T:
        """A step makes new objects on every call. Planning is quick only if equal ones are the same one."""
        found: T = known.setdefault(key, value)
        return found

    is_paired = cache(_is_paired)
    for request in requests:
        hidden = replace(request, reply=None, reply_tokens=None, acceptable=None)
        made = step(hidden)
        if problem := _type_problem(made) or _loss(hidden, made):
            raise UserError(f"The step {name!r} {problem}, at request {request.position}. Change the step.")
        messages = tuple(
            one((m.role, m.text, m.reasoning, m.calls, m.call_id, m.failed), m) for m in made.messages
        )
        if not all(map(is_paired, exchanges(messages))):
            raise UserError(
                f"The step {name!r} parts a call from its result, at request {request.position}. "
                "Keep or drop them together."
            )
        sections = tuple((s.name, s.category, s.text) for s in made.preamble.sections)
        preamble = one((sections, tuple(made.preamble.tools)), made.preamble)
        yield replace(request, preamble=preamble, messages=messages)


def _type_problem(made: object) -> str | None:
    if not isinstance(made, Request):
        return f"returned {type(made).__name__}, not a Request"
    preamble = made.preamble
    if not (
        isinstance(preamble, Preamble) and _all(preamble.sections, Section) and _all(preamble.tools, Tool)
    ):
        return "returned a preamble that is not a Preamble with tuples of Section and Tool"
    if not _all(made.messages, Message, (tuple, list)) or not all(
        isinstance(m.text, str) and (m.calls == () or _all(m.calls, ToolCall)) for m in made.messages
    ):
        return "returned messages that are not a tuple of Message, each with text and a tuple of ToolCall"
    return None


def _all(values: Any, kind: type, containers: tuple[type, ...] = (tuple,)) -> bool:
    return type(values) in containers and all(isinstance(value, kind) for value in values)


def _loss(given: Request, made: Request) -> str | None:
    def has_system_prompt(preamble: Preamble) -> bool:
        return any(section.text for section in preamble.sections if section.category == "system_prompt")

    if has_system_prompt(given.preamble) and not has_system_prompt(made.preamble):
        return "dropped the system prompt"
    for asked in current_request(given.messages)[-1:]:
        if not any(m.role == "user" and asked.text in m.text for m in reversed(made.messages)):
            return "dropped the user's current request"
    return None


def _is_paired(exchange: Exchange) -> bool:
    head, *results = exchange
    return head.role != "tool" and Counter(c.id for c in head.calls) == Counter(r.call_id for r in results)
