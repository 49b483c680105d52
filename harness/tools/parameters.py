"""The top-level parameters of a tool, whatever state its schema is in."""

from harness.jsonvalues import as_object, as_texts
from harness.tools.definition import Tool


def parameter_names(tool: Tool) -> list[str]:
    return list(as_object(tool.parameters.get("properties")))


def required_names(tool: Tool) -> list[str]:
    required = as_texts(tool.parameters.get("required"))
    return [name for name in parameter_names(tool) if name in required]
