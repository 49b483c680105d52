"""A tool as the model is told about it."""

from dataclasses import dataclass, field
from typing import Any, Literal

ToolCategory = Literal["builtin_tools", "custom_tools", "mcp_tools"]


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema. Key order is kept, since it changes the tokens."""
    category: ToolCategory = "custom_tools"
    twin_of: str | None = None
    """On a twin that we made, the name of the tool whose job it does."""
    near_miss_of: str | None = None
    """On a near miss that we made, the name of the tool that it only resembles."""
    renamed_parameters: dict[str, str] = field(default_factory=dict)
    """On a twin that we made, the original's top-level parameter names to this tool's."""

    def as_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    def accepts(self, arguments: dict[str, Any]) -> bool:
        """Whether the arguments fit the schema. A schema that cannot be applied is not held against them."""
        import jsonschema
        import referencing.exceptions

        try:
            checker = jsonschema.validators.validator_for(self.parameters)
            checker.check_schema(self.parameters)
            # An empty registry, because the default one fetches remote references.
            return checker(self.parameters, registry=referencing.Registry()).is_valid(arguments)
        except (
            jsonschema.SchemaError,
            referencing.exceptions.Unresolvable,
            RecursionError,
            AttributeError,
            TypeError,
        ):
            return True
