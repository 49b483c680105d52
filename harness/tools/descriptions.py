"""Tools with less said about them, and the walk over a schema's descriptions that twins share."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from harness.tools.definition import Tool

# Only these keywords hold schemas. `default`, `enum` and `examples` hold data, which may look like one.
_SCHEMA_MAPS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_HEADINGS = re.compile(r"(?:#+ [^\n]*\n\s*)*")
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\beg)(?<!\bvs)(?<!\.)[.!?](?=\s|$)(?!(?<=\betc\.) [a-z(])"
    r"|[\u3002\uff01\uff1f]"
    r"|(?=\r?\n[ \t]*(?:\r?\n|[-*] |\d+\. |#|```))"
)


def shortened(tool: Tool) -> Tool:
    """The first sentence of the description and of each field's."""
    return with_descriptions(tool, lambda text: split_first_sentence(text)[0])


def without_field_descriptions(tool: Tool) -> Tool:
    return replace(tool, parameters=with_field_descriptions(tool.parameters, lambda _: None))


def split_first_sentence(text: str) -> tuple[str, str]:
    """The first sentence or list item, and all that follows. A heading before it is in neither."""
    text = text.strip()
    if headings := _HEADINGS.match(text):
        text = text[headings.end() :]
    end = _SENTENCE_END.search(text)
    return (text[: end.end()].rstrip(), text[end.end() :]) if end else (text, "")


def with_descriptions(tool: Tool, change: Callable[[str], str]) -> Tool:
    parameters = with_field_descriptions(tool.parameters, change)
    return replace(tool, description=change(tool.description), parameters=parameters)


def with_field_descriptions(schema: dict[str, Any], change: Callable[[str], str | None]) -> dict[str, Any]:
    return with_keyword(schema, "description", change)


def with_keyword(schema: dict[str, Any], keyword: str, change: Callable[[str], str | None]) -> dict[str, Any]:
    """A copy with the keyword's text changed at every depth, or left out where `change` gives None."""

    def within(value: Any) -> Any:
        if isinstance(value, list):
            return [within(item) for item in value]
        return with_keyword(value, keyword, change) if isinstance(value, dict) else value

    changed: dict[str, Any] = {}
    for key, value in schema.items():
        if key == keyword and isinstance(value, str):
            if (text := change(value)) is not None:
                changed[key] = text
        elif key in _SCHEMA_MAPS and isinstance(value, dict):
            changed[key] = {name: within(inner) for name, inner in value.items()}
        else:
            changed[key] = within(value) if key in _SCHEMAS else value
    return changed
