"""One object for each message, tool and preamble, however often a file sends it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from harness.jsontext import embedded_json
from harness.jsonvalues import Json, as_count, as_object, as_text
from harness.sessions.agents import Agent, agent_of
from harness.sessions.chat import message_from, sent_as, text_of
from harness.sessions.model import Message, Preamble, Section
from harness.sessions.sections import split_prompt
from harness.tools.definition import Tool
from harness.tools.reading import tools_from


class Interner:
    def __init__(self, agent: Agent | None = None) -> None:
        self._agent = agent
        self._messages: dict[tuple[str, int], Message] = {}
        self._tools: dict[str, Tool] = {}
        self._sections: dict[tuple[str, str, str], Section] = {}
        self._preambles: dict[tuple[Any, ...], Preamble] = {}

    def messages(self, wires: Sequence[Json]) -> list[Message]:
        # Saying "continue" twice makes two messages, so repeats within a history are told apart.
        seen: Counter[str] = Counter()
        messages = []
        for wire in wires:
            text = repr(wire)
            key = text, seen[text]
            seen[text] += 1
            if key not in self._messages:
                self._messages[key] = message_from(wire)
            messages.append(self._messages[key])
        return messages

    def preamble(
        self, leading: list[Json], body: Json, *, partial: bool = False, is_chat: bool = True
    ) -> Preamble:
        """From the leading messages, and the body's `tools` and mark of a stand-in.

        Unless the body `is_chat`, its tools are exported in the chat shape rather than as they were.
        """
        wire = {"messages": leading} | {key: body[key] for key in ("tools", "functions") if key in body}
        mark = as_object(body.get("metadata"))
        inferred = mark.get("preamble") == "inferred"
        estimate = embedded_json(as_text(mark.get("estimated_preamble_tokens"))) if inferred else None
        key = repr(wire), inferred, repr(estimate), "model" in body, partial
        if key not in self._preambles:
            texts = [text_of(message.get("content")) for message in leading]
            agent = self._agent or agent_of("\n".join(texts))
            sections = [part for text in texts for part in split_prompt(text, agent)]
            tools = agent.categorised(tools_from(body.get("tools") or body.get("functions"), sent=True))
            if not is_chat:
                wire = {"messages": leading} | ({"tools": [t.as_openai() for t in tools]} if tools else {})
            preamble = Preamble(
                tuple(
                    self._sections.setdefault((part.name, part.joint, part.text), part) for part in sections
                ),
                tuple(self._tools.setdefault(repr(tool), tool) for tool in tools),
                inferred,
                as_count(estimate) or None,
                # Only a real request names a model.
                tools_recorded="model" in body,
                partial=partial,
            )
            self._preambles[key] = sent_as(preamble, wire)
        return self._preambles[key]
