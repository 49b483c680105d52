"""ATIF, the Agent Trajectory Interchange Format: steps that each hold a message, calls and their results."""

from collections.abc import Iterator
from itertools import count, takewhile

from harness.jsonvalues import Json, as_count, as_objects, as_text, dig, total
from harness.sessions.agents import agent_named
from harness.sessions.chat import (
    assistant_wire,
    call_wire,
    message_from,
    result_wire,
    text_of,
    user_wire,
)
from harness.sessions.copies import stamp
from harness.sessions.interning import Interner
from harness.sessions.model import Session
from harness.sessions.source import Source
from harness.sessions.thread import Thread


def recognises(head: list[Json]) -> bool:
    return any(as_text(record.get("schema_version")).startswith("ATIF-") for record in head)


def read(source: Source) -> Iterator[list[Session]]:
    records, positions = source.records(), count()
    yield [session for record in records for session in _sessions(record, source, positions, subagent=False)]


def _sessions(
    trajectory: Json, source: Source, positions: Iterator[int], subagent: bool
) -> Iterator[Session]:
    agent, every = agent_named(as_text(dig(trajectory, "agent", "name"))), as_objects(trajectory.get("steps"))
    steps = [step for step in every if step.get("source") in ("system", "user", "agent")]
    source.note_unknown(len(every) - len(steps))
    opening = list(takewhile(lambda step: step.get("source") == "system" and not _is_compaction(step), steps))
    leading = [wire for step in opening for wire in _said(step, "system")]
    tools = dig(trajectory, "agent", "tool_definitions")
    preamble = Interner(agent).preamble(leading, {"tools": tools}, partial=not leading, is_chat=False)
    thread = Thread()
    for step in steps[len(opening) :]:
        if _is_compaction(step):
            summary = message_from(
                user_wire(["\n\n".join(wire["content"] for wire in _results(step) or _said(step))])
            )
            thread.rewrite([summary], [summary])
            continue
        if step.get("source") != "agent":
            thread.add(_said(step, step["source"]))
        elif step.get("is_copied_context"):
            thread.inherit(_reply(step))
        elif step.get("llm_call_count") == 0:
            thread.add([_reply(step)])
        else:
            # For several requests, the metrics are their sum.
            metrics = step.get("metrics") if as_count(step.get("llm_call_count")) <= 1 else None
            thread.ask(
                preamble,
                _reply(step),
                recorded_tokens=total(metrics, "prompt_tokens"),
                reply_tokens=total(metrics, "completion_tokens"),
                position=next(positions),
                stamp=stamp(step["timestamp"], step.get("step_id"), _reply(step))
                if step.get("timestamp")
                else "",
            )
        thread.add(_results(step))
    yield from thread.session(agent=agent.name, subagent=subagent)
    for child in as_objects(trajectory.get("subagent_trajectories")):
        yield from _sessions(child, source, positions, subagent=True)


def _is_compaction(step: Json) -> bool:
    return bool(dig(step, "extra", "context_management", "boundary") == "replace")


def _said(step: Json, role: str = "user") -> list[Json]:
    text = text_of(step.get("message"))
    return [user_wire([text], role)] if text else []


def _reply(step: Json) -> Json:
    calls = [
        call_wire(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
        for call in as_objects(step.get("tool_calls"))
    ]
    return assistant_wire(text_of(step.get("message")), as_text(step.get("reasoning_content")), calls)


def _results(step: Json) -> list[Json]:
    """A result that names no call is feedback in the user's name, unless a call of the step is left open."""
    results = as_objects(dig(step, "observation", "results"))
    unnamed = step.get("tool_calls") and not any(result.get("source_call_id") for result in results)
    wires = []
    for result in results:
        text = text_of(result.get("content"))
        if result.get("source_call_id") or unnamed:
            wires.append(result_wire(result.get("source_call_id"), text))
        elif text:
            wires.append(user_wire([text]))
    return wires
