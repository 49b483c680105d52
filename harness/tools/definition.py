"""A tool as the model is told about it."""

from dataclasses import dataclass
from typing import Any, Literal

ToolCategory = Literal["builtin_tools", "custom_tools", "mcp_tools"]


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema. Key order is kept, since it changes the tokens."""
    category: ToolCategory = "custom_tools"

    def as_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}
