"""The axes of an experiment. None means as recorded."""

from collections.abc import Iterable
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
ByteCount = Annotated[int, Field(ge=1, le=2**30)]
Count = Annotated[int, Field(ge=1, le=10**6)]
Weight = Annotated[float, Field(ge=0, le=1)]
CompactRule = Literal["pi", "claude_code", "codex", "opencode", "gptme"]


class _Setup(BaseModel):
    """The axes that set up an experiment."""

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


class Condition(_Setup):
    """Adds the techniques that save context."""

    tool_surface: Literal["recorded", "shell", "script"] = "recorded"
    """MCP tools swapped for one shell command, or for one script that also merges looped calls."""
    swapped_tools: Literal["mcp", "mcp_and_custom"] = "mcp"
    """Some agents do not mark which of their added tools come from MCP servers."""
    tool_loading: Literal["all", "lazy", "phase", "top_k"] = "all"
    top_k_tools: Count = 5
    """How many tools `top_k` offers with each request."""

    retries: Literal["recorded", "dropped", "never_made"] = "recorded"
    """Of a call that fails again and again one try stays. `never_made` drops the retries' requests too."""
    watched_status: Literal["full", "last_line"] = "full"
    log_noise: Literal["kept", "filtered"] = "kept"
    result_items: Count | None = None
    """The first so many items of a list of search hits or JSON records."""
    result_fields: Count | None = None
    """So many fields of each JSON record."""
    kept_fields: tuple[str, ...] = ()
    """JSON fields to keep: the only ones, or those that come first under `result_fields`."""
    read_lines: Count | None = None
    """A file read that names no range gives this many lines."""
    repeat_results: Literal["full", "changes"] = "full"
    """`changes` gives only what differs from the result of the same call earlier in the history."""
    result_cap_tokens: TokenCount | None = None
    used_results: Literal["kept", "note"] = "kept"
    """`note` replaces a result with a short note once the model has replied to it."""

    history: Literal["recorded", "compact", "fifo", "priority", "retrieve", "restart", "fresh"] = "recorded"
    compact_rule: CompactRule = "pi"
    """Whose threshold `compact` uses, and what it keeps beside the summary."""
    user_weight: Weight = 0.9
    assistant_weight: Weight = 0.5
    tool_weight: Weight = 0.4
    reasoning_weight: Weight = 0.2
    """Under `priority` the lowest weight is evicted first. The system prompt is never evicted."""
    retrieved_exchanges: Count = 4
    """How many earlier exchanges `retrieve` brings back."""
    summaries: Literal["extractive", "model"] = "extractive"
    """Who writes summaries, progress notes and notes on used results."""
    summary_tokens: TokenCount | None = None
    """The most that a summary or progress note may take."""

    preamble_mode: Literal["recorded", "normal", "compact", "strict"] = "recorded"
    """A named set of the caps and the budget below, for those that are not given."""
    file_cap_tokens: TokenCount | None = None
    file_cap_bytes: ByteCount | None = None
    """For each instruction file in the system text."""
    entry_cap_tokens: TokenCount | None = None
    entry_cap_bytes: ByteCount | None = None
    """For each entry: a skill, or a headed part of an instruction file or extension's section."""
    entry_budget_tokens: TokenCount | None = None
    """For all entries together. The lowest-scored are dropped."""
    instruction_files: Literal["recorded", "on_demand"] = "recorded"
    section_order: Literal["recorded", "changing_last", "appended"] = "recorded"
    """What changes goes last in the system text, or is `appended` to the newest message instead."""
    preamble_case: Literal["recorded", "worst"] = "recorded"
    """`worst` grows every capped file and entry until its cap binds."""

    user_steps: tuple[str, ...] = ()
    """Names of steps that were given from Python, applied last and in this order."""

    @property
    def writes_summaries(self) -> bool:
        return self.history in ("compact", "restart")

    @property
    def needs_writer(self) -> bool:
        return self.summaries == "model" and (self.writes_summaries or self.used_results == "note")

    @property
    def needs_embedder(self) -> bool:
        return self.tool_loading == "top_k" or self.history == "retrieve"

    def changes(self, axes: Iterable[str]) -> bool:
        return any(getattr(self, axis) != Condition.model_fields[axis].default for axis in axes)

    def moot_axes(self) -> tuple[str, ...]:
        """Those that only qualify an axis that is switched off."""
        weights = ("user_weight", "assistant_weight", "tool_weight", "reasoning_weight")
        qualifiers = {
            ("twin_kind", "twin_placement"): self.duplicate_tools,
            ("fill_kind",): self.fill_tokens,
            ("swapped_tools",): self.tool_surface != "recorded",
            ("top_k_tools",): self.tool_loading == "top_k",
            ("compact_rule",): self.history == "compact",
            weights: self.history == "priority",
            ("retrieved_exchanges",): self.history == "retrieve",
            ("summary_tokens",): self.writes_summaries,
            ("summaries",): self.writes_summaries or self.used_results == "note",
        }
        return tuple(axis for axes, in_use in qualifiers.items() if not in_use for axis in axes)


TECHNIQUE_AXES = tuple(axis for axis in Condition.model_fields if axis not in _Setup.model_fields)


class CannotBuild(Exception):
    """This session cannot be put under this condition. The message says why, and holds no session text."""
