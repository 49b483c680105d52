"""Tool definitions in the OpenAI, Anthropic and MCP shapes."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_args

from harness.errors import UserError
from harness.jsonfiles import Json, JsonFile, LimitError, as_object, as_objects, as_text, files_under
from harness.shipped import DATA
from harness.tools.definition import Tool, ToolCategory

# pi's own tools. A definition does not say where it came from, so its name has to.
_BUILTIN = {"read", "bash", "edit", "write", "grep", "find", "ls", "powershell", "codemode", "tool_search"}
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "schema")
_CONFIG_KEYS = {"mcpServers", "mcp_servers", "servers", "mcp"}
_REMEDY = "Give a saved tools/list response, a list of tool definitions, or a request that has tools."


def tool_from(definition: Json) -> Tool | None:
    """One definition in any shape. None if it names no tool, like a provider's hosted search."""
    fields = as_object(definition.get("function") or definition.get("custom")) or definition
    name = as_text(fields.get("name")) or as_text(fields.get("tool"))
    if not name:
        return None
    schemas = (fields[key] for key in _SCHEMA_KEYS if isinstance(fields.get(key), dict))
    parameters = next(schemas, {"type": "object", "properties": {}})
    return Tool(name, as_text(fields.get("description")), parameters, _category(name, definition))


def _category(name: str, definition: Json) -> ToolCategory:
    stated: Any = definition.get("category")
    if stated in get_args(ToolCategory):
        category: ToolCategory = stated
        return category
    if name.startswith("mcp__") or "inputSchema" in definition or "server" in definition:
        return "mcp_tools"
    return "builtin_tools" if name in _BUILTIN else "custom_tools"


def read_tools(path: Path) -> tuple[Tool, ...]:
    """The tools in a file or a folder. Of several with one name, the last is kept."""
    found = _tools_in_folder(path) if path.is_dir() else _tools_in_file(path)
    tools = {tool.name: tool for tool in found}
    if not tools:
        raise UserError(f"{path} holds no tool definitions. {_REMEDY}")
    return tuple(tools.values())


@cache
def catalogue() -> tuple[Tool, ...]:
    """The shipped synthetic tools."""
    return read_tools(DATA / "catalogue.json")


class _ConfigError(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} looks like an MCP configuration, which lists servers, not tools. {_REMEDY}")


def _tools_in_folder(folder: Path) -> Iterator[Tool]:
    for path in files_under(folder, (".json", ".jsonl", ".snap")):
        # The "._" files that macOS leaves on other file systems are not JSON.
        if not path.name.startswith("."):
            try:
                yield from _tools_in_file(path)
            except _ConfigError:
                continue


def _tools_in_file(path: Path) -> Iterator[Tool]:
    if path.suffix.lower() in (".toml", ".jsonc") or path.name.lower().endswith("mcp.json"):
        yield from _tools_in_likely_config(path)
    else:
        yield from _tools_in_json(path)


def _tools_in_likely_config(path: Path) -> Iterator[Tool]:
    """Configurations come as TOML, or as JSON with comments, and "not valid JSON" would mislead."""
    try:
        yield from _tools_in_json(path)
    except UserError as error:
        if isinstance(error, LimitError) or not path.is_file():
            raise
        raise _ConfigError(path) from None


def _tools_in_json(path: Path) -> Iterator[Tool]:
    file = JsonFile(path)
    for value in file:
        definitions = _definitions(value)
        if not definitions and as_object(value).keys() & _CONFIG_KEYS:
            raise _ConfigError(path)
        yield from filter(None, map(tool_from, definitions))


def _definitions(value: Any) -> list[Json]:
    if isinstance(value, list):
        return [definition for item in as_objects(value) for definition in _definitions(item)]
    record = as_object(value)
    for key in ("tools", "result", "request", "body"):
        if isinstance(record.get(key), dict | list):
            return _definitions(record[key])
    # A name alone is not enough: package.json and chat messages have one too.
    is_tool = record.keys() & {"function", *_SCHEMA_KEYS} or record.keys() == {"name", "description"}
    return [record] if is_tool else []
