"""An audit from start to finish."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

from harness.audit import cuts
from harness.audit.at_rest import AtRest
from harness.audit.comparison import Comparison
from harness.audit.counting import Counting
from harness.audit.findings import Audit, Derived, Options, Window
from harness.audit.newest import HOW_TO_CAPTURE, newest_recorded, sessions_in
from harness.audit.notes import CORE_NOTE, notes
from harness.audit.piles import Removable, piles
from harness.audit.pricing import Speed, read_profiles
from harness.audit.replay import CROWDED_SHARE, Sizes
from harness.audit.tally import tally_of
from harness.context.compaction import Rule
from harness.context.condition import MAX_TOKENS, CompactRule, Condition
from harness.errors import UserError
from harness.privacy import is_hub_name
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
    if profiles and not options.model and not is_hub_name(profiles[0].model):
        raise UserError(f"That run measured a local model, {profiles[0].model}. Give its path with --model.")
    counting = Counting(options.model or (profiles[0].model if profiles else None), options.chat_template)
    speed = Speed(profiles, counting.model) if profiles else None
    window_tokens = _window_tokens(options, counting)
    tally = tally_of(partial(sessions_in, options.paths, given), counting, window_tokens, warn)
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
    removable = Removable.of(tools, twins)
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
        found += cuts.PreambleCutter(preamble, at_rest, tally.cache, renderer, window_tokens).cuts(removable)
    unknown = preamble.inferred and not preamble.estimated_tokens
    window = Window(
        window_tokens,
        rule.reserve_tokens,
        None if unknown else rule.threshold_tokens - at_rest.total_tokens,
        int(window_tokens * CROWDED_SHARE),
    )
    peak_tokens = tally.peak_tokens
    if options.window_tokens is None and peak_tokens > window_tokens:
        warn(f"Prompts reach {peak_tokens:,} tokens, so your window is not {window_tokens:,}. Give --window.")
    noted = list(notes(options, window, counting.window_tokens, reserve_of, tally, speed))
    if any(tool.unused and tool.core and tool.name not in removable for tool in tools):
        noted.append(CORE_NOTE)
    return Audit(
        model=counting.basis,
        window=window,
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
        piles={} if preamble.inferred else piles(at_rest, removable),
        cuts=cuts.ranked(found, speed, options.prices),
        derived=Derived(
            _prefill_seconds(tally.sessions, speed) if speed else None,
            options.prices.money(cache.prompt_tokens, cache.prefilled_tokens) if options.prices else None,
        ),
        skipped_lines=tally.skipped_lines,
        notes=noted,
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
