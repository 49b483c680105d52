"""The top-level parameters of a tool, whatever state its schema is in."""

from harness.tools.definition import Tool


def parameter_names(tool: Tool) -> list[str]:
    properties = tool.parameters.get("properties")
    return list(properties) if isinstance(properties, dict) else []


def required_names(tool: Tool) -> list[str]:
    required = tool.parameters.get("required")
    return [name for name in parameter_names(tool) if isinstance(required, list) and name in required]
