"""Tool definitions in the OpenAI, Anthropic and MCP shapes."""

import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from harness.errors import UserError
from harness.jsonfiles import JsonFile, files_under
from harness.jsonvalues import Json, as_object, as_objects, as_text
from harness.shipped import DATA
from harness.tools.definition import Tool, ToolCategory

# pi's own tools. A definition does not say where it came from, so its name has to.
BUILTIN_NAMES = {
    "read",
    "bash",
    "edit",
    "write",
    "grep",
    "find",
    "ls",
    "powershell",
    "codemode",
    "tool_search",
}
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "schema")
_CONFIG = re.compile(rb'"(mcpServers|servers|mcp)"\s*:|\[mcp_servers')
_CONFIG_BYTES = 2**20
_REMEDY = "Give a saved tools/list response, a list of tool definitions, or a request that has tools."


def _tool_from(definition: Json) -> Tool | None:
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
    return "builtin_tools" if name in BUILTIN_NAMES else "custom_tools"


def tools_from(value: Any, sent: bool = False) -> list[Tool]:
    """The tools in a list of definitions. With `sent`, not those that a request holds back until a search."""
    tools = []
    for definition in as_objects(value):
        if sent and (definition.get("defer_loading") or definition.get("deferLoading")):
            continue
        # The Responses API groups some into namespaces.
        if isinstance(definition.get("tools"), list):
            group = tools_from(definition["tools"], sent)
            is_mcp = as_text(definition.get("name")).startswith("mcp__")
            tools += [replace(tool, category="mcp_tools") for tool in group] if is_mcp else group
        elif tool := _tool_from(definition):
            tools.append(tool)
    return tools


def read_tools(path: Path) -> tuple[Tool, ...]:
    """The tools in a file or a folder. Of several with one name, the last is kept."""
    files = files_under(path, (".json", ".jsonl", ".snap")) if path.is_dir() else [path]
    try:
        tools = {tool.name: tool for file in files for tool in _tools_in_file(file)}
        if not tools:
            raise UserError(f"{path} holds no tool definitions. {_REMEDY}")
    except UserError:
        # Many configurations are TOML or have comments, where "not valid JSON" would mislead.
        if _is_config(path):
            raise UserError(
                f"{path} is an MCP configuration: it lists servers, not tools. {_REMEDY}"
            ) from None
        raise
    return tuple(tools.values())


@cache
def catalogue() -> tuple[Tool, ...]:
    """The shipped synthetic tools."""
    return read_tools(DATA / "catalogue.json")


def _is_config(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return bool(_CONFIG.search(file.read(_CONFIG_BYTES)))


def _tools_in_file(path: Path) -> list[Tool]:
    file = JsonFile(path)
    tools = [tool for value in file for tool in _tools_in(value)]
    if file.skipped_lines:
        raise UserError(f"{path} has {file.skipped_lines} line(s) that are not valid JSON. Mend them.")
    return tools


def _tools_in(value: Any) -> list[Tool]:
    if isinstance(value, list):
        return [tool for item in as_objects(value) for tool in _tools_in(item)]
    record = as_object(value)
    if listed := record.get("tools") or record.get("tool_definitions"):
        return tools_from(listed)
    for key in ("result", "request", "body", "agent"):
        if isinstance(record.get(key), dict):
            return _tools_in(record[key])
    # A name is not enough: package.json and chat messages have one too.
    is_tool = record.keys() & {"function", *_SCHEMA_KEYS} or record.keys() == {"name", "description"}
    return tools_from([record]) if is_tool else []
