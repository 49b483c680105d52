"""SWE-agent and mini-swe-agent trajectories: chat messages with the agent's notes among them."""

from collections.abc import Iterator

from harness.jsonvalues import Json, as_objects, as_texts, dig, total
from harness.sessions.agents import SWE_AGENT
from harness.sessions.chat import REASONING_FIELDS, role_of, split_leading
from harness.sessions.interning import Interner
from harness.sessions.model import Session
from harness.sessions.source import Source
from harness.sessions.thread import Thread

_SENT = ("role", "content", *REASONING_FIELDS, "tool_calls", "tool_call_id")


def recognises(head: list[Json]) -> bool:
    return any(
        "trajectory_format" in record or any(map(role_of, as_objects(record.get("history"))))
        for record in head
    )


def read(source: Source) -> Iterator[list[Session]]:
    interner, sessions = Interner(SWE_AGENT), []
    for number, record in enumerate(source.records()):
        leading, messages = split_leading(record.get("history") or record.get("messages"))
        preamble, thread = interner.preamble(list(map(_wire, leading)), {}), Thread()
        for message in messages:
            if role_of(message) == "assistant":
                usage = dig(message, "extra", "response", "usage")
                sent, written = total(usage, "prompt_tokens"), total(usage, "completion_tokens")
                thread.ask(
                    preamble, _wire(message), recorded_tokens=sent, reply_tokens=written, position=number
                )
            else:
                thread.add([_wire(message)])
        sessions += thread.session(agent=SWE_AGENT.name)
    yield sessions


def _wire(message: Json) -> Json:
    wire = {key: message[key] for key in _SENT if message.get(key) is not None}
    if answered := as_texts(message.get("tool_call_ids")):
        wire["tool_call_id"] = answered[0]
    return wire
