"""The axes of an experiment. None means as recorded."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness.tools.twins import TwinKind

CacheState = Literal[
    "cold", "fresh", "warm", "restart", "model_switch", "config_edit", "timestamp", "subagent", "disk"
]
CachePolicy = Literal["single", "checkpoints", "multi"]
FillKind = Literal["relevant", "noisy"]
MAX_TOKENS = 2**21
MAX_TOOLS = 2000
TokenCount = Annotated[int, Field(ge=1, le=MAX_TOKENS)]
ToolCount = Annotated[int, Field(ge=0, le=MAX_TOOLS)]


class Condition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    preamble_tokens: TokenCount | None = None
    tool_count: ToolCount | None = None
    without_tools: tuple[str, ...] = ()
    tool_descriptions: Literal["full", "shortened", "no_fields", "file"] = "full"
    duplicate_tools: ToolCount = 0
    twin_kind: TwinKind = "identical"
    twin_placement: Literal["beside", "replace", "control"] = "beside"
    own_twins: Literal["removed", "beside", "replace", "control"] | None = None
    """What becomes of the twins that the session's own tool list has."""
    fill_tokens: TokenCount | None = None
    fill_kind: FillKind = "relevant"
    reserve_tokens: Annotated[int, Field(ge=0, le=MAX_TOKENS)] | None = None
    keep_recent_tokens: TokenCount | None = None
    cache: CacheState = "fresh"
    cache_event_every: Annotated[int, Field(ge=1)] | None = None
    """Requests between restarts, model switches, sub-agents or restores from disk."""
    cache_policy: CachePolicy = "multi"
    kv_bits: Literal[16, 8, 4] = 16
    prefill_step_tokens: Annotated[int, Field(ge=32, le=2**16)] | None = None

    def moot_axes(self) -> tuple[str, ...]:
        """Those that only qualify an axis that is switched off."""
        twins = () if self.duplicate_tools else ("twin_kind", "twin_placement")
        return twins + (() if self.fill_tokens else ("fill_kind",))


class CannotBuild(Exception):
    """This session cannot be put under this condition. The message says why, and holds no session text."""
