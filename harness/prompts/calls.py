"""Generated text to tool calls, in each model family's syntax."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness.jsonvalues import Json, as_object, as_objects, as_texts
from harness.prompts import probing
from harness.prompts.template import Template
from harness.sessions.model import ToolCall
from harness.tools.definition import Tool

Tools = Mapping[str, Tool]
_JSON = json.JSONDecoder(strict=False)
_THINKING = re.compile(
    r"\A\s*(?:<think>|\[THINK\]|<\|channel>thought|<\|channel\|>analysis(?=<\|message\|>))"
    r".*?(?:</think>|\[/THINK\]|<channel\|>|<\|end\|>|\Z)",
    re.S,
)
_WRITTEN_CALL = re.compile(
    r"""["'](?:name|tool|function)["']\s*:\s*["']([\w.:-]+)["']\s*,\s*["'](?:arg|param|input)"""
    r"""|<(?:function=|invoke name="|tool_call>\s*)([\w.:-]+)"""
    r"""|\A\s*<([\w.:-]+)>"""
    r"""|\A\s*(?:```\w*\s*)?\[?([\w.:-]+)\(\s*(?:\w+\s*=|["'{)])"""
)


@dataclass(frozen=True)
class Syntax:
    name: str
    opening: str
    """A pattern for the start of a call. Its groups, then the text that follows, go to `read`."""
    read: Callable[[re.Match[str], str, Tools], Iterator[tuple[Any, Any]]]

    def split(self, generated: str) -> tuple[str, str]:
        """What stands outside the reasoning: the prose before any call, and the rest."""
        text = _THINKING.sub("", generated)
        start = opening.start() if (opening := re.search(self.opening, text)) else len(text)
        return text[:start], text[start:]

    def first_call(self, generated: str, tools: Tools) -> ToolCall | None:
        """None if no call was begun outside the reasoning; ValueError if it is unfinished or broken."""
        text = _THINKING.sub("", generated)
        opening = re.search(self.opening, text)
        if not opening:
            return None
        try:
            for name, arguments in self.read(opening, text[opening.end() :].lstrip(), tools):
                if not isinstance(name, str) or not isinstance(arguments, dict):
                    raise ValueError("a call needs a name and an object of arguments")
                return ToolCall("", name.strip(), arguments)
        except RecursionError as error:
            raise ValueError("nested too deeply") from error
        return None


def written_call_name(generated: str, tools: Tools) -> str | None:
    """The offered tool that a reply calls in plain text or in another family's syntax, which agents miss."""
    found = _WRITTEN_CALL.finditer(_THINKING.sub("", generated))
    return next((name for call in found for name in call.groups() if name in tools), None)


def _json_calls(_: re.Match[str], text: str, tools: Tools) -> Iterator[tuple[Any, Any]]:
    """One object or a list of them. An empty list says that no tool is needed."""
    if re.match(r"\[\s*\]", text):
        return
    call = _JSON.raw_decode(text.removeprefix("[").lstrip())[0]
    if not isinstance(call, dict):
        raise ValueError("not an object")
    yield call.get("name"), call.get("arguments", call.get("parameters", {}))


def _named_json(opening: re.Match[str], text: str, tools: Tools) -> Iterator[tuple[Any, Any]]:
    yield opening[1], _JSON.raw_decode(text)[0]


def _tagged(name_pattern: str, argument_pattern: str) -> Callable[..., Iterator[tuple[Any, Any]]]:
    """Calls whose values are bare text, so that only the schema tells a number from a string."""

    def read(_: re.Match[str], text: str, tools: Tools) -> Iterator[tuple[Any, Any]]:
        body, closed, _rest = text.partition("</tool_call>")
        name = re.match(name_pattern, body)
        if not (closed and name):
            raise ValueError("unfinished")
        properties = as_object(tools[name[1]].parameters.get("properties")) if name[1] in tools else {}
        pairs = re.findall(argument_pattern, body, re.S)
        yield name[1], {key: _typed(value, as_object(properties.get(key))) for key, value in pairs}

    return read


def _typed(value: str, schema: Json) -> Any:
    options = [schema, *as_objects(schema.get("anyOf")), *as_objects(schema.get("oneOf"))]
    if any(option.get("type") == "string" or "string" in as_texts(option.get("type")) for option in options):
        return value
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return value


def _gemma(opening: re.Match[str], text: str, tools: Tools) -> Iterator[tuple[Any, Any]]:
    """JSON, except that keys are bare and strings are quoted by a special token."""

    def as_json(found: re.Match[str]) -> str:
        return json.dumps(found[1] if found[2] is None else found[2])

    text = re.sub(r'<\|"\|>(.*?)<\|"\|>|([^\s,:{}\[\]]+)(?=:)', as_json, text, flags=re.S)
    yield opening[1], _JSON.raw_decode(text)[0]


SYNTAXES = (
    Syntax("json", r"<tool_call>", _json_calls),
    Syntax(
        "qwen3_coder",
        r"<tool_call>",
        _tagged(r"<function=([^>\n]+)>", r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>"),
    ),
    Syntax(
        "glm",
        r"<tool_call>",
        _tagged(r"([^<\s]+)", r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>"),
    ),
    Syntax("mistral", r"\[TOOL_CALLS\]", _json_calls),
    Syntax("devstral", r"\[TOOL_CALLS\]([^\[]*)(?:\[ARGS\])?", _named_json),
    Syntax("gpt_oss", r"to=functions\.([^\s<]+)(?:.*?<\|message\|>)?", _named_json),
    Syntax("gemma4", r"<\|tool_call>(?:call:)?([^{]*)", _gemma),
    Syntax("deepseek", r"<\uff5ctool▁call▁begin\uff5c>([^<]*)(?:<\uff5ctool▁sep\uff5c>)?", _named_json),
    Syntax("llama3", r"(?:\A\s*|<\|python_tag\|>|<\|end_header_id\|>\s*)(?=\{)", _json_calls),
)


def syntax_of(template: Template) -> Syntax | None:
    """The syntax that reads back a call as this template writes it, if we know one."""
    rendered = template.render(probing.PREAMBLE, (probing.USER, probing.CALL), open_reply=False)
    written, wanted = rendered.rpartition(probing.USER.text)[2], probing.CALL.calls[0]
    for syntax in SYNTAXES:
        try:
            call = syntax.first_call(written, {probing.TOOL.name: probing.TOOL})
        except ValueError:
            continue
        if call and (call.name, call.arguments) == (wanted.name, wanted.arguments):
            return syntax
    return None
