"""Expands the outlines in scripts/tools to tool definitions with JSON Schemas.

A tool is a line `name: description` with its fields indented below it, two spaces a level. A field is
`name type: description`; a `*` after the name makes it required, and the description may be left out.
A type is `str`, `int`, `num`, `bool`, `obj` (its fields are indented below), `a|b|c`, or one of those
in square brackets for an array. A block headed `@name` is a group, and a field `@name` stands for it.
"""

from pathlib import Path
from typing import Any

Json = dict[str, Any]
Outline = list[tuple[str, "Outline"]]

_TYPES = {"str": "string", "int": "integer", "num": "number", "bool": "boolean"}


def load_tools(name: str) -> list[Json]:
    blocks = _outline((Path(__file__).parent / "tools" / f"{name}.txt").read_text(encoding="utf-8"))
    groups = {line: fields for line, fields in blocks if line.startswith("@")}
    tools = []
    for line, fields in blocks:
        if line not in groups:
            tool, description = line.split(": ", 1)
            tools.append({"name": tool, "description": description, "parameters": _object(fields, groups)})
    return tools


def _outline(text: str) -> Outline:
    levels: list[Outline] = [[]]
    for line in text.splitlines():
        if line and not line.startswith("#"):
            depth = (len(line) - len(line.lstrip())) // 2
            children: Outline = []
            levels[depth].append((line.strip(), children))
            levels[depth + 1 :] = [children]
    return levels[0]


def _object(fields: Outline, groups: dict[str, Outline]) -> Json:
    schema: Json = {"type": "object", "properties": {}}
    for field in fields:
        for line, children in groups.get(field[0], [field]):
            head, _, description = line.partition(": ")
            marked, kind = head.split()
            name = marked.removesuffix("*")
            described = {"description": description} if description else {}
            schema["properties"][name] = _schema(kind, children, groups) | described
            if name != marked:
                schema.setdefault("required", []).append(name)
    return schema


def _schema(kind: str, children: Outline, groups: dict[str, Outline]) -> Json:
    if kind.startswith("["):
        return {"type": "array", "items": _schema(kind[1:-1], children, groups)}
    if kind == "obj":
        return _object(children, groups)
    if "|" in kind:
        return {"type": "string", "enum": kind.split("|")}
    return {"type": _TYPES[kind]}
