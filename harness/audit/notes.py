"""What an audit's figures rest on. Notes are published as they are, so they name nothing from a session."""

from collections.abc import Iterator

from harness.audit.findings import Options, Window
from harness.audit.pricing import Speed
from harness.audit.tally import Tally

CORE_NOTE = (
    "Some tools that were never called are not cut: the agent's own, and those that read, change or search "
    "files or run commands. Another task may need them."
)


def notes(
    options: Options,
    window: Window,
    own_tokens: int | None,
    reserve_of: str,
    tally: Tally,
    speed: Speed | None,
) -> Iterator[str]:
    """`own_tokens` is the model's own window, and `reserve_of` the agent whose default reserve is used."""
    peak_tokens = tally.peak_tokens
    if options.window_tokens is None:
        source = "the model's own" if own_tokens else "a default"
        yield f"The window is {source}. Give yours with --window."
    elif own_tokens and window.window_tokens > own_tokens:
        yield f"The window is beyond the model's own {own_tokens:,}. Tokens are counted all the same."
    if peak_tokens > window.window_tokens:
        yield f"Prompts reach {peak_tokens:,} tokens, which this window cannot hold."
    if options.reserve_tokens is None:
        yield f"The reserve is the default of {reserve_of} for this window. Give yours with --reserve."
    if options.preamble:
        yield "Sessions that record no preamble are taken to have sent the one from --preamble."
    if stand_ins := sum(session.preamble_inferred for session in tally.sessions):
        yield (
            f"Sessions that do not record their whole preamble: {stand_ins:,}. Their prompt sizes are "
            "estimates, and they say nothing of a change or an unused tool in the part that is missing."
        )
    left_out = {
        "second copies of conversations that are both in a session and in a log": tally.doubles,
        "abandoned branches": tally.abandoned,
        "requests for titles and summaries": tally.side_requests,
        "sessions that the chat template refuses": tally.refused,
        "unreadable lines": tally.skipped_lines,
    }
    if any(left_out.values()):
        yield "Not replayed: " + ", ".join(f"{what} ({n:,})" for what, n in left_out.items() if n) + "."
    if speed:
        beyond = f", and extrapolated beyond its {speed.depth_tokens:,} tokens" * (
            peak_tokens > speed.depth_tokens
        )
        yield f"Seconds are derived from the run's profile{beyond}. Bytes are derived from the model's shape."
    if options.prices:
        yield "Money is for prompts only, in this tokenizer's tokens, and takes every shared token as cached."
