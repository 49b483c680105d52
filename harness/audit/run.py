"""An audit from start to finish."""

from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from harness.audit import cuts
from harness.audit.at_rest import AtRest
from harness.audit.comparison import Comparison
from harness.audit.counting import Counting
from harness.audit.findings import Audit, Derived, Options, Window
from harness.audit.newest import HOW_TO_CAPTURE, newest_recorded, sessions_in
from harness.audit.pricing import Speed, read_profiles
from harness.audit.replay import CROWDED_SHARE, Sizes
from harness.audit.tally import Tally
from harness.context.compaction import Rule
from harness.context.condition import MAX_TOKENS, CompactRule, Condition
from harness.errors import UserError
from harness.prompts.template import TemplateRefusal
from harness.sessions.agents import PI
from harness.sessions.reading import read_preamble
from harness.sessions.stand_in import recorded_part
from harness.tools.finding import find_twins
from harness.tools.reading import read_tools

DEFAULT_WINDOW_TOKENS = 131_072
_MIN_WINDOW_TOKENS = 64


def run_audit(options: Options, warn: Callable[[str], None]) -> Audit:
    try:
        return _audit(options, warn)
    except TemplateRefusal as refusal:
        raise UserError(f"The chat template refuses the preamble: {refusal}. Give another.") from None


def _audit(options: Options, warn: Callable[[str], None]) -> Audit:
    given = read_preamble(options.preamble) if options.preamble else None
    given_tools = read_tools(options.tools) if options.tools else ()
    against = newest_recorded(options.against, None, warn) if options.against else None
    profiles = read_profiles(options.profile) if options.profile else []
    counting = Counting(options.model or (profiles[0].model if profiles else None), options.chat_template)
    speed = Speed(profiles, counting.model) if profiles else None
    window_tokens = _window_tokens(options, counting)
    tally = Tally(counting, window_tokens)
    for session in sessions_in(options.paths, given, warn):
        tally.add(session)
    if not (tally.newest and tally.sessions):
        raise UserError("The chat template refuses every session. Give another with --chat-template.")

    shown = tally.newest
    rule, reserve_of = _rule(window_tokens, options.reserve_tokens, shown.agent)
    preamble, renderer = shown.preamble, counting.renderer(shown.thinks)
    at_rest = AtRest.of(shown, renderer)
    if against and preamble.inferred:
        raise UserError(f"These sessions record no preamble to compare. {HOW_TO_CAPTURE}")
    tools = tally.tools.costs(preamble, at_rest.tools, renderer)
    twins = [[tool.name for tool in group] for group in find_twins(recorded_part(preamble).tools)]
    replies = tally.replies.finding(rule.window_tokens, rule.reserve_tokens)
    cache = tally.cache.finding(tally.sessions)
    typical_tokens = cache.prompt_tokens // sum(len(session.prompt_tokens) for session in tally.sessions)
    # Not every agent lets its reserve be set.
    reserve_is_open = options.reserve_tokens is not None or shown.agent in ("", PI.name)
    found = list(
        cuts.history_cuts(
            replies if reserve_is_open else None,
            rule.reserve_tokens,
            tally.oversize,
            cache.breaks,
            typical_tokens,
        )
    )
    if not preamble.inferred:
        found += cuts.PreambleCutter(preamble, at_rest, tally.cache, renderer, rule.window_tokens).cuts(
            tools, twins
        )
    unknown = preamble.inferred and not preamble.estimated_tokens
    return Audit(
        model=counting.basis,
        window=Window(
            rule.window_tokens,
            rule.reserve_tokens,
            None if unknown else rule.threshold_tokens - at_rest.total_tokens,
            int(rule.window_tokens * CROWDED_SHARE),
        ),
        preamble=at_rest,
        distinct_preambles=len(tally.preambles),
        tools=tools,
        tool_calls=dict(tally.tools.calls.most_common()),
        duplicates=twins,
        given_tools=tally.tools.given(given_tools, renderer),
        against=Comparison.of(at_rest, AtRest.of(against, renderer)) if against else None,
        replies=replies,
        results=tally.results.finding(),
        cache=cache,
        piles={} if preamble.inferred else cuts.piles(at_rest, tools),
        cuts=cuts.ranked(found, speed, options.prices),
        derived=Derived(
            _prefill_seconds(tally.sessions, speed) if speed else None,
            options.prices.money(cache.prompt_tokens, cache.prefilled_tokens) if options.prices else None,
        ),
        skipped_lines=tally.skipped_lines,
        notes=list(_notes(options, counting, rule, reserve_of, tally, speed)),
        sessions=tally.sessions,
    )


def _window_tokens(options: Options, counting: Counting) -> int:
    window_tokens = options.window_tokens
    if window_tokens is None:
        window_tokens = counting.window_tokens or DEFAULT_WINDOW_TOKENS
    elif not _MIN_WINDOW_TOKENS <= window_tokens <= MAX_TOKENS:
        raise UserError(f"--window cannot be {window_tokens:,}. Give {_MIN_WINDOW_TOKENS} to {MAX_TOKENS:,}.")
    if (options.reserve_tokens or 0) > MAX_TOKENS:
        raise UserError(f"--reserve cannot be {options.reserve_tokens:,}. Give at most {MAX_TOKENS:,}.")
    return window_tokens


def _rule(window_tokens: int, reserve_tokens: int | None, agent: str) -> tuple[Rule, CompactRule]:
    """The agent's own compaction rule, or pi's where we do not know it."""
    name: CompactRule = next(
        (name for name in get_args(CompactRule) if name == agent.replace("-", "_")), "pi"
    )
    rule = Rule.of(
        Condition(history="compact", compact_rule=name, reserve_tokens=reserve_tokens), window_tokens
    )
    assert rule
    return rule, name


def _prefill_seconds(sessions: Sequence[Sizes], speed: Speed) -> float:
    return sum(
        speed.request_seconds(row["prompt_tokens"] - row["shared_tokens"], row["shared_tokens"])
        for session in sessions
        for row in session.rows()
    )


def _notes(
    options: Options, counting: Counting, rule: Rule, reserve_of: str, tally: Tally, speed: Speed | None
) -> Iterator[str]:
    own_tokens = counting.window_tokens
    peak_tokens = max(int(session.prompt_tokens.max()) for session in tally.sessions)
    if options.window_tokens is None:
        source = "the model's own" if own_tokens else "a default"
        yield f"The window is {source}. Give yours with --window."
    elif own_tokens and rule.window_tokens > own_tokens:
        yield f"The window is beyond the model's own {own_tokens:,}. Tokens are counted all the same."
    if peak_tokens > rule.window_tokens:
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
