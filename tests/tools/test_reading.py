import json

import pytest

from harness.errors import UserError
from harness.tools.reading import catalogue, read_tools

SCHEMA = {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "number"}}}
NAMED = {"name": "search", "description": "Finds things."}
OPENAI = {"type": "function", "function": NAMED | {"parameters": SCHEMA}}
MCP = NAMED | {"inputSchema": SCHEMA, "icons": ["data:"]}


def write(path, value):
    path.write_text(value if isinstance(value, str) else json.dumps(value, indent=1))
    return path


@pytest.mark.parametrize(
    ("value", "category"),
    [
        ([OPENAI], "custom_tools"),
        ({"messages": [], "tools": [OPENAI, OPENAI]}, "custom_tools"),
        (
            {"request": {"body": {"tools": [NAMED | {"parameters": SCHEMA}, {"type": "hosted"}]}}},
            "custom_tools",
        ),
        ([NAMED | {"input_schema": SCHEMA}], "custom_tools"),
        ([OPENAI | {"category": "builtin_tools"}], "builtin_tools"),
        ({"jsonrpc": "2.0", "result": {"tools": [MCP]}}, "mcp_tools"),
        (MCP, "mcp_tools"),
    ],
)
def test_every_shape_gives_the_same_tool(tmp_path, value, category):
    (tool,) = read_tools(write(tmp_path / "tools.json", value))
    assert json.dumps(tool.as_openai()) == json.dumps(OPENAI)
    assert tool.category == category


def test_a_folder_holds_one_tool_a_file(tmp_path):
    write(tmp_path / "b.snap", MCP)
    write(tmp_path / "a.json", {"name": "ping", "description": "No arguments."})
    write(tmp_path / "package.json", NAMED | {"name": "server", "version": "1"})
    (tmp_path / "._a.json").write_bytes(b"\0\5\26\7\xff")
    assert [tool.name for tool in read_tools(tmp_path)] == ["ping", "search"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"mcpServers": {"git": {"command": "git-mcp"}}}, "MCP configuration"),
        ('{\n// mine\n"servers": {},\n}', "MCP configuration"),
        ('[mcp_servers.git]\ncommand = "git-mcp"\n', "MCP configuration"),
        ({"tools": []}, "no tool definitions"),
        (json.dumps(MCP) + '\n{"name": "cut', "not valid JSON"),
    ],
)
def test_refusals_name_the_cause(tmp_path, value, cause):
    with pytest.raises(UserError, match=cause):
        read_tools(write(tmp_path / "file.json", value))


def test_the_catalogue_is_large_enough_for_every_suite():
    assert len(catalogue()) >= 128


def test_published_lists(samples):
    expected = json.loads((samples / "expected.json").read_text())
    counts = {name: found["tool_definitions"] for name, found in expected.items() if "mcp-tools/" in name}
    assert len(counts) == 5
    assert {name: len(read_tools(samples / name)) for name in counts} == counts


def test_a_trajectory_gives_its_tools_and_a_server_namespace_is_mcp(tmp_path):
    group = {"type": "namespace", "name": "mcp__web", "tools": [OPENAI]}
    (tool,) = read_tools(write(tmp_path / "t.json", {"agent": {"tool_definitions": [group]}}))
    assert (tool.name, tool.category) == ("search", "mcp_tools")
