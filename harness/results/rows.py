"""The rows of a run folder. They hold no text from the user's sessions; unknown is None."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal, get_args

ConditionValues = dict[str, int | str]
"""A cell's `[vary]` keys and their values."""
Source = Literal["measured", "derived"]
ServerFailure = Literal["timeout", "unreachable", "disconnected", "server_error"]
SERVER_FAILURES: tuple[ServerFailure, ...] = get_args(ServerFailure)
RequestOutcome = Literal[
    "ok", "overflow", "out_of_memory", "crashed", "not_reached", "truncated", "not_cold", ServerFailure
]
"""`not_reached`: a request that this one follows, or a smaller one of its cell, stopped the worker or failed.
A server read only part of a `truncated` prompt, and had cached one that is `not_cold`."""


@dataclass(frozen=True, kw_only=True)
class CellRow:
    """One session under one condition, as planned from tokens alone."""

    FILE: ClassVar = "cells.jsonl"
    KEY: ClassVar = ("model", "session", "condition")

    model: str
    session: str
    condition: ConditionValues
    outcome: Literal["ok", "cannot_build", "no_room", "compaction_loop", "over_budget", "unsupported"]
    reason: str | None = None
    """One sentence for any outcome but `ok`. A `compaction_loop` cell is still replayed."""
    window_tokens: int
    preamble_inferred: bool
    preamble_tokens: int | None = None
    preamble_categories: dict[str, int] | None = None
    """Sums to `preamble_tokens`."""
    last_prompt_categories: dict[str, int] | None = None
    """The same for the whole of the last prompt, with `user`, `assistant` and `tool_results`."""
    tools_offered: int | None = None
    reserve_tokens: int | None = None
    usable_tokens: int | None = None
    """The window less the preamble and the reserve."""
    compactions: int | None = None
    replies_over_reserve: int | None = None
    """Recorded replies longer than the reserve."""
    replies_not_fitting: int | None = None
    """Recorded replies longer than what their prompt left of the window."""
    requests_dropped: int | None = None
    """Recorded requests that the steps made needless, such as retries."""
    calling_requests: int | None = None
    """Requests whose recorded reply calls a tool."""
    needed_tool_absent: int | None = None
    """Of those, how many were not offered a tool that the reply calls."""
    upper_bound: bool = False
    """A step looked at later turns, so no agent could save as much."""
    embedding_seconds: float | None = None
    """What the cell's steps would spend on embeddings over the session, from measured rates."""
    embedding_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class RequestRow:
    FILE: ClassVar = "requests.jsonl"
    KEY: ClassVar = ("model", "session", "condition", "request", "kind", "repeat")

    model: str
    session: str
    request: int
    """From 0. A summary request has the number of the turn that it precedes."""
    kind: Literal["turn", "summary"]
    repeat: int
    """Derived rows and token counts exist once, as repeat 0."""
    condition: ConditionValues
    outcome: RequestOutcome
    preamble_inferred: bool
    prompt_tokens: int
    preamble_tokens: int
    reply_tokens: int | None
    shared_tokens: int | None = None
    reused_tokens: int | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    load_seconds: float | None = None
    """Loading the model or restoring a cache file before this request; None where neither happened."""
    load_page_cached: bool | None = None
    timing: Source | None = None
    memory: Source | None = None
    peak_bytes: int | None = None
    """The sum of the five parts that follow. On a server, what its processes held, and they are unknown."""
    weights_bytes: int | None = None
    kv_bytes: int | None = None
    state_bytes: int | None = None
    retained_bytes: int | None = None
    scratch_bytes: int | None = None
    needed_bytes: int | None = None
    headroom_bytes: int | None = None
    requests_left: int | None = None
    """Derived: how many more requests fit the budget and the window at this session's mean growth."""
    our_prompt_tokens: int | None = None
    """This and the rest are for servers, where `prompt_tokens` is the server's count if it gave one."""
    server_prompt_tokens: int | None = None
    first_token_seconds: float | None = None
    """By our clock, so with the server's queue, template and tokenizer."""
    prefill_clock: Literal["server", "client"] | None = None
    cold_verified: bool | None = None
    """On the first request after an empty cache, if there was a way to tell."""


@dataclass(frozen=True, kw_only=True)
class CheckRow:
    """A planned request that was really replayed, to test the profile. It took no part in the fit."""

    FILE: ClassVar = "checks.jsonl"
    KEY: ClassVar = ("model", "session", "condition", "request", "kind", "reused_tokens", "round")

    model: str
    session: str
    condition: ConditionValues
    request: int
    kind: Literal["turn", "summary"]
    prompt_tokens: int
    reused_tokens: int
    measured_seconds: float
    derived_seconds: float
    round: int | None = None
    """Of profiling, from 0. Checks of one round ran together, so they share the machine's mood."""
    measured_decode_seconds: float | None = None
    derived_decode_seconds: float | None = None


ChoiceMode = Literal["generate", "probability"]
ChoiceOutcome = Literal[
    "exact", "twin", "near_miss", "wrong_tool", "unknown_tool", "bad_arguments", "malformed", "no_call",
    "cut_off", "overflow", "unparsed_syntax", "out_of_memory", "crashed", "truncated", ServerFailure,
]  # fmt: skip
ChoiceDetail = Literal["plain_text", "prose_limit", "tool_absent"]
"""A call that no parser would take for one; no call begun within the limit; no right tool was offered."""
RIGHT: frozenset[ChoiceOutcome] = frozenset({"exact", "twin"})
RETRIED: frozenset[ChoiceOutcome] = frozenset({"out_of_memory", "crashed", *SERVER_FAILURES})
"""Outcomes that are no answer, so a resumed run asks again."""
UNSCORED: frozenset[ChoiceOutcome] = RETRIED.union(("overflow", "unparsed_syntax", "truncated"))


@dataclass(frozen=True, kw_only=True)
class ChoiceRow:
    FILE: ClassVar = "choices.jsonl"
    KEY: ClassVar = ("model", "condition", "decision", "mode", "arm")

    model: str
    session: str
    condition: ConditionValues
    """Only the axes that change the prompt, since the cache cannot change a choice."""
    decision: str
    """`SESSION#REQUEST`."""
    mode: ChoiceMode = "generate"
    arm: str = "main"
    """Or `unrelated`: the control, with as many unrelated tools and tokens in the twins' place."""
    labelled: bool = False
    """A shipped task, so `expected` is right. Otherwise it is only what the recording did."""
    tool_order: int = 0
    preamble_inferred: bool
    prompt_tokens: int
    preamble_tokens: int | None = None
    tools_offered: int
    expected: list[str] = field(default_factory=list)
    """The acceptable tools, or those that the recorded reply called."""
    chosen: str | None
    """Only ever the name of an offered tool, since other generated text may quote the session."""
    outcome: ChoiceOutcome
    detail: ChoiceDetail | None = None
    probabilities: dict[str, float] | None = None
    """In probability mode, by the outcome that a name would have. `unresolved` was too small to follow."""


RecallOutcome = Literal[
    "recalled", "fetched_again", "admitted_unknown", "invented", "no_answer",
    "overflow", "out_of_memory", "crashed", "truncated", ServerFailure,
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class RecallRow:
    """A question about something that we planted earlier in the session."""

    FILE: ClassVar = "recalls.jsonl"
    KEY: ClassVar = ("model", "session", "condition", "probe")

    model: str
    session: str
    condition: ConditionValues
    """Only the axes that change the prompt."""
    probe: str
    planted_in: Literal["goal", "user", "tool_result", "preamble"]
    planted_request: int
    in_prompt: bool
    """Whether the steps left the answer in the prompt."""
    preamble_inferred: bool
    prompt_tokens: int
    outcome: RecallOutcome


OPTIONAL_KEYS = ("round",)
"""Parts of a key that a stored row may lack."""
Row = CellRow | RequestRow | CheckRow | ChoiceRow | RecallRow
