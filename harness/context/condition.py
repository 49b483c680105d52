"""The axes of an experiment. None means as recorded."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

CacheState = Literal[
    "cold", "fresh", "warm", "restart", "model_switch", "config_edit", "timestamp", "subagent", "disk"
]
CachePolicy = Literal["single", "checkpoints", "multi"]
MAX_TOKENS = 2**21
MAX_TOOLS = 2000
TokenCount = Annotated[int, Field(ge=1, le=MAX_TOKENS)]
ToolCount = Annotated[int, Field(ge=0, le=MAX_TOOLS)]


class Condition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    preamble_tokens: TokenCount | None = None
    tool_count: ToolCount | None = None
    duplicate_tools: ToolCount = 0
    reserve_tokens: Annotated[int, Field(ge=0, le=MAX_TOKENS)] | None = None
    keep_recent_tokens: TokenCount | None = None
    cache: CacheState = "fresh"
    cache_event_every: Annotated[int, Field(ge=1)] | None = None
    """Requests between restarts, model switches, sub-agents or restores from disk."""
    cache_policy: CachePolicy = "multi"
    kv_bits: Literal[16, 8, 4] = 16
    prefill_step_tokens: Annotated[int, Field(ge=32, le=2**16)] | None = None


class CannotBuild(Exception):
    """This session cannot be put under this condition. The message says why, and holds no session text."""
