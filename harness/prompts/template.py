"""A chat template, run in a sandbox the way transformers runs it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from harness.sessions.model import Message, Preamble

# Templates that print the date would otherwise give different tokens on different days.
_PINNED_DATE = datetime(2027, 1, 1)


class TemplateRefusal(Exception):
    """The template raised on this conversation."""


class _GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks text for training and renders as its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    # Jinja's own filter sorts keys and escapes HTML, which models were not trained on.
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def compile_template(source: str) -> jinja2.Template:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_raise, strftime_now=_PINNED_DATE.strftime)
    return environment.from_string(source)


@dataclass(frozen=True)
class Template:
    """A compiled template, with what must be done to a conversation for it to be rendered whole."""

    compiled: jinja2.Template
    variables: dict[str, Any] = field(default_factory=dict)
    nine_character_ids: bool = False
    one_call_per_message: bool = False
    text_joins_reasoning: bool = False
    """Beside a call it takes text or reasoning, not both."""
    notices_as_user: bool = False
    strict_alternation: bool = False

    def render(self, preamble: Preamble, messages: Sequence[Message], *, open_reply: bool = True) -> str:
        if self.notices_as_user:
            messages = [replace(m, role="user") if m.role == "system" else m for m in messages]
        if self.one_call_per_message:
            messages = list(_one_call_each(messages))
        if self.strict_alternation:
            messages = _alternating(messages)
        system = [{"role": "system", "content": preamble.system_text}] if preamble.system_text else []
        try:
            return self.compiled.render(
                messages=system + [self._as_input(message) for message in messages],
                tools=[tool.as_openai() for tool in preamble.tools] or None,
                add_generation_prompt=open_reply,
                **self.variables,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise TemplateRefusal(" ".join(str(error).split())[:200]) from error

    def _as_input(self, message: Message) -> dict[str, Any]:
        text, reasoning = message.text, message.reasoning
        if self.text_joins_reasoning and text and reasoning and message.calls:
            text, reasoning = "", f"{reasoning}\n\n{text}"
        fields: dict[str, Any] = {"role": message.role, "content": text}
        if reasoning:
            fields["reasoning_content"] = fields["thinking"] = reasoning
        if message.calls:
            fields["tool_calls"] = [
                {
                    "id": self._call_id(call.id),
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in message.calls
            ]
        if message.role == "tool":
            fields["tool_call_id"] = self._call_id(message.call_id)
        return fields

    def _call_id(self, recorded: str) -> str:
        return hashlib.sha256(recorded.encode()).hexdigest()[:9] if self.nine_character_ids else recorded


def _one_call_each(messages: Sequence[Message]) -> Iterator[Message]:
    """Turn parallel calls into a call and its result, then the next call and its result."""
    index = 0
    while index < len(messages):
        message = messages[index]
        index += 1
        if len(message.calls) < 2:
            yield message
            continue
        results = [m for m in messages[index : index + len(message.calls)] if m.role == "tool"]
        index += len(results)
        for number, call in enumerate(message.calls):
            yield Message("assistant", "", calls=(call,)) if number else replace(message, calls=(call,))
            result = next((m for m in results if m.call_id == call.id), None)
            if result:
                results.remove(result)
                yield result


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Make users and plain replies alternate, by joining neighbours or adding an empty turn."""
    fixed: list[Message] = []
    speaker = "assistant"
    for message in messages:
        if message.role in ("user", "assistant") and not message.calls:
            if message.role == speaker and fixed and fixed[-1].role == speaker and not fixed[-1].calls:
                message = replace(message, text=f"{fixed.pop().text}\n\n{message.text}")
            elif message.role == speaker:
                fixed.append(Message("assistant" if speaker == "user" else "user", ""))
            speaker = message.role
        fixed.append(message)
    return fixed
