"""A tool with every top-level parameter under another name."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from harness.tools.definition import Tool
from harness.tools.descriptions import with_descriptions, with_keyword
from harness.tools.names import words_of
from harness.tools.wording import PARAMETER_WORDS, PARAMETERS

# The schemas under these keywords describe the same object as the one that holds them.
_BRANCHES = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_KEYED_BY_NAME = {"dependentRequired", "dependentSchemas", "dependencies"}
_CUE_BEFORE = re.compile(r"(?:[`'\"]|\b(?:use|set|give|pass|omit|unless|requires) )$", re.I)
_CUE_AFTER = re.compile(r"[=\[]| (?:param|argument|field|option|flag)")


def with_parameters_renamed(tool: Tool) -> Tool:
    schema = _with_root_inlined(tool.parameters)
    old_names: list[str] = []

    def note(name: str) -> str:
        old_names.append(name)
        return name

    _renamed(schema, note)
    # No new name may be any old one, or a call with the other tool's parameters could not be told.
    used = set(old_names)
    names = {}
    for old in dict.fromkeys(old_names):
        names[old] = next(name for name in _other_names(old) if name not in used)
        used.add(names[old])
    if not names:
        return tool

    def pointer(reference: str) -> str:
        return re.sub(r"^(#/properties/)([^/]+)", lambda m: m[1] + names.get(m[2], m[2]), reference)

    parameters = with_keyword(_renamed(schema, names.__getitem__), "$ref", pointer)
    return with_descriptions(replace(tool, parameters=parameters, renamed_parameters=names), _mentions(names))


def _with_root_inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """Some generators put the parameters in a definition and make the root a reference to it."""
    found = re.fullmatch(r"#/(\$defs|definitions)/([^/]+)", str(schema.get("$ref")))
    definitions = schema.get(found[1]) if found else None
    if found and isinstance(definitions, dict) and isinstance(root := definitions.get(found[2]), dict):
        return root | {key: value for key, value in schema.items() if key != "$ref"}
    return schema


def _renamed(value: Any, rename: Callable[[str], str]) -> Any:
    """A schema, a list of schemas or a list of names."""
    if isinstance(value, list):
        return [rename(item) if isinstance(item, str) else _renamed(item, rename) for item in value]
    if not isinstance(value, dict):
        return value
    schema = dict(value)
    for key, inner in value.items():
        if key == "properties" and isinstance(inner, dict):
            schema[key] = {rename(name): field for name, field in inner.items()}
        elif key in _KEYED_BY_NAME and isinstance(inner, dict):
            schema[key] = {rename(name): _renamed(needed, rename) for name, needed in inner.items()}
        elif key == "required" or key in _BRANCHES:
            schema[key] = _renamed(inner, rename)
    return schema


def _other_names(name: str) -> Iterator[str]:
    words = words_of(name)

    def styled(snake: str) -> str:
        is_camel = re.search("[a-z][A-Z]", name)
        return re.sub("_(.)", lambda match: match[1].upper(), snake) if is_camel else snake

    if (snake := "_".join(words)) in PARAMETERS:
        yield styled(PARAMETERS[snake])
    if PARAMETER_WORDS.keys() & words:
        yield styled("_".join(PARAMETER_WORDS.get(word, word) for word in words))
    yield styled(f"{snake}_arg")
    yield from (styled(f"{snake}_arg{number}") for number in count(2))


def _mentions(names: dict[str, str]) -> Callable[[str], str]:
    """Renames `oldText` anywhere, but a plain word such as `path` only where it stands for the parameter."""
    either = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True) if name) or "(?!)"
    one = re.compile(rf"(?<![\w.-])(?:{either})(?![\w-])")
    several = re.compile(rf"{one.pattern}(?:(?:/|, | and | or ){one.pattern})*")

    def renamed(run: re.Match[str]) -> str:
        text, start = run.string, run.start()
        is_meant = (
            "/" in run[0]
            or _CUE_BEFORE.search(text, max(0, start - 12), start)
            or _CUE_AFTER.match(text, run.end())
        )
        return one.sub(lambda m: names[m[0]] if is_meant or len(words_of(m[0])) > 1 else m[0], run[0])

    return lambda text: several.sub(renamed, text)
