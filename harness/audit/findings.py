"""All that an audit is asked, and all that it finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.audit.at_rest import AtRest
from harness.audit.cache import CacheUse
from harness.audit.comparison import Comparison
from harness.audit.counting import Basis
from harness.audit.cuts import Cut
from harness.audit.piles import Pile
from harness.audit.pricing import Prices
from harness.audit.replay import Sizes
from harness.audit.replies import Replies
from harness.audit.results import Results
from harness.audit.tools import GivenTool, ToolCost


@dataclass(frozen=True)
class Options:
    paths: Sequence[Path]
    model: str | None = None
    window_tokens: int | None = None
    reserve_tokens: int | None = None
    chat_template: Path | None = None
    preamble: Path | None = None
    tools: Path | None = None
    against: Path | None = None
    profile: Path | None = None
    prices: Prices | None = None


@dataclass(frozen=True)
class Window:
    window_tokens: int
    reserve_tokens: int
    free_tokens: int | None
    """Negative where the preamble and the reserve do not fit."""
    crowded_tokens: int


@dataclass(frozen=True)
class Derived:
    """What the audited requests' prompts cost in all."""

    prefill_seconds: float | None
    money: float | None


@dataclass(frozen=True)
class Audit:
    model: Basis
    window: Window
    preamble: AtRest
    distinct_preambles: int
    tools: list[ToolCost]
    tool_calls: dict[str, int]
    duplicates: list[list[str]]
    given_tools: list[GivenTool]
    against: Comparison | None
    replies: Replies | None
    results: Results
    cache: CacheUse
    piles: dict[Pile, dict[str, int]]
    cuts: list[Cut]
    derived: Derived
    skipped_lines: int
    notes: list[str]
    sessions: list[Sizes]
