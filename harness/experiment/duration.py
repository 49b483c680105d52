"""How long a plan would take, estimated from a few seconds of trial."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from harness.costs.ops import Feed
from harness.engines.worker import EngineStopped
from harness.errors import UserError
from harness.experiment.asking import Query
from harness.experiment.decisions import plan_decisions
from harness.experiment.derived import round_feeds, worth_profiling
from harness.experiment.exact import replay_feeds
from harness.experiment.host import DECODE_TOKENS, Host
from harness.experiment.plan import Plan, longest_prompt
from harness.experiment.recall import plan_questions
from harness.experiment.scenario import Scenario
from harness.experiment.served.doctor import REUSABLE_SHARES, probe_tokens
from harness.experiment.served.run import generating
from harness.experiment.served.sender import NoAnswer, Sender
from harness.experiment.served.trial import planned_sizes, server_trial
from harness.models.weights import fetch_weights, is_downloaded
from harness.prompts.tokens import Tokens

_TRIAL_SECONDS = 3.0
_TRIAL_STEP_SECONDS = 0.25
_RECALL_REPLY_TOKENS = 32  # A sentence.
_UNTIMED_SHARE = 1.15  # Reference measurements, warm-ups and repeats of short probes.


def engine_seconds(plan: Plan, scenario: Scenario, exact: bool, budget_bytes: int) -> float | None:
    """None where the weights are not on this machine, or the trial stopped the worker."""
    feeds, generated_tokens = _work(plan, scenario, exact, budget_bytes)
    if not feeds:
        return 0.0
    if not is_downloaded(plan.model):
        return None
    with closing(Host(plan.model, fetch_weights(plan.model), budget_bytes)) as host:
        try:
            rates, token_seconds = _trial(plan, host)
        except EngineStopped:
            return None
    prefill_seconds = float(np.sum(np.array(list(map(_feed_terms, feeds))) @ rates))
    return _UNTIMED_SHARE * prefill_seconds + (generated_tokens + len(feeds)) * token_seconds


def _work(plan: Plan, scenario: Scenario, exact: bool, budget_bytes: int) -> tuple[list[Feed], int]:
    """All that the run would feed, and how many tokens it would generate if replies are as recorded."""
    feeds, generated_tokens = [], 0
    for cells in plan.groups() if "cost" in scenario.measure else ():
        if not exact and worth_profiling(plan.model, cells, scenario, budget_bytes):
            feeds += scenario.repeats * round_feeds(plan.model, cells, scenario.seed)
        else:
            feeds += scenario.repeats * list(replay_feeds(cells))
            generated_tokens += scenario.repeats * DECODE_TOKENS * sum(len(cell.steps) for cell in cells)
    answer_feeds, answer_tokens = answer_work(plan, scenario)
    return feeds + answer_feeds, generated_tokens + answer_tokens


def answer_work(plan: Plan, scenario: Scenario) -> tuple[list[Feed], int]:
    """The same for tool choice and recall. Conditions that share a prompt, as controls do, ask it once."""
    decisions = plan_decisions(plan, scenario) if "tool_choice" in scenario.measure else []
    questions = plan_questions(plan, scenario) if "recall" in scenario.measure else []
    queries: list[tuple[Query, int]] = [
        (d, d.recorded_reply_tokens * (d.mode == "generate")) for d in decisions
    ]
    queries += [(question, _RECALL_REPLY_TOKENS) for question in questions]
    asked = {query.answer_key: (query.prompt, reply_tokens) for query, reply_tokens in queries if query.fits}
    feeds, previous = [], Tokens()
    for prompt, _ in asked.values():
        shared_tokens = prompt.tokens.shared_with(previous)
        feeds.append(Feed(prompt.tokens[shared_tokens:], shared_tokens))
        previous = prompt.tokens
    return feeds, sum(min(reply_tokens, scenario.max_reply_tokens) for _, reply_tokens in asked.values())


def server_seconds(plan: Plan, scenario: Scenario, sender: Sender) -> tuple[float, float]:
    """If the server reuses all that it can, and if it reuses nothing."""
    from scipy.optimize import nnls

    # Each request as its whole length, and the part of that which is cached.
    feeds, generated_tokens = answer_work(plan, generating(scenario))
    sizes = [(feed.depth_tokens + len(feed.tokens), feed.depth_tokens) for feed in feeds]
    for cell in plan.replayed_cells if "cost" in scenario.measure else ():
        sizes += scenario.repeats * planned_sizes(cell)
    if "cache_reuse" in scenario.measure:
        size_tokens = probe_tokens(plan.window_tokens)
        sizes += [(size_tokens, int(size_tokens * share)) for share in REUSABLE_SHARES]
    if not sizes:
        return 0.0, 0.0
    try:
        waits, token_seconds = server_trial(sender, max(sizes)[0])
    except NoAnswer as failure:
        raise UserError(f"A trial request ended in {failure.outcome}. Check the server.") from None
    rates = nnls(np.array([(1, *_terms(size, 0)) for size in waits]), np.array(list(waits.values())))[0]

    def seconds(reusing: bool) -> float:
        terms = [(1, *_terms(size - cached * reusing, cached * reusing)) for size, cached in sizes]
        return float(np.sum(np.array(terms) @ rates)) + generated_tokens * token_seconds

    return seconds(reusing=True), seconds(reusing=False)


def _trial(plan: Plan, host: Host) -> tuple[Sequence[float], float]:
    """Seconds per unit of each of `_terms`, and per generated token, from a few seconds of prefill."""
    from scipy.optimize import nnls

    text = longest_prompt(plan.cells)[: plan.window_tokens - DECODE_TOKENS]
    host.start(next(cell.settings for cell in plan.cells if cell.steps))
    feeds, seconds, size_tokens, depth_tokens = [], list[float](), 64, 0
    while sum(seconds) < _TRIAL_SECONDS and depth_tokens < len(text):
        feeds.append(Feed(text[depth_tokens : depth_tokens + size_tokens], depth_tokens, logits=False))
        seconds.append(host.run(feeds[-1:]))
        depth_tokens += size_tokens
        size_tokens *= 2 if seconds[-1] < _TRIAL_STEP_SECONDS else 1
    rates = nnls(np.array(list(map(_feed_terms, feeds))), np.array(seconds))[0]
    return rates, host.token_seconds(text[:DECODE_TOKENS])


def _feed_terms(feed: Feed) -> tuple[float, float]:
    return _terms(len(feed.tokens), feed.depth_tokens)


def _terms(size_tokens: int, depth_tokens: int) -> tuple[float, float]:
    """Tokens, and pairs of tokens that attend to each other."""
    return size_tokens, size_tokens * (depth_tokens + size_tokens / 2)
