"""Really replays a seeded sample of the planned requests, to see how far a profile is out."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from harness.costs.cache import Script, open_cache
from harness.costs.ops import Feed
from harness.costs.profile import Profile
from harness.experiment.host import Host
from harness.experiment.plan import Cell, Step, feeds_in, turns_of
from harness.experiment.replay import decode_seconds, serve
from harness.models.model import Model
from harness.prompts.tokens import Tokens
from harness.results.rows import CheckRow

# Shares of the longest prompt between which each sampled stretch starts: one short, one deep.
_DEPTHS = ((0.0, 0.4), (0.6, 0.8))
_WARM_REQUESTS = 6

Timing = tuple[float, float | None]
"""Seconds of prefill, and of one generated token."""


@dataclass(frozen=True)
class Check:
    """One request of a sampled stretch."""

    step: Step
    script: Script
    cell: Cell
    """By preference one that holds this request with this much reused."""


def sample(
    cells: Sequence[Cell], model: Model, fitted_on: Tokens, seed: int, number: int
) -> list[list[Check]]:
    """Stretches of consecutive requests. The first of each is cold and leaves the cache for the others."""
    served = [
        (cell, index, step.script) for cell in cells for index, step in enumerate(cell.steps) if step.script
    ]
    planned = {(cell.steps[index].prompt, script.reused_tokens): cell for cell, index, script in served}
    starts = [(cell, index) for cell, index, _ in served if cell.steps[index].prompt.tokens is not fitted_on]
    starts = [(cell, index) for cell, index in starts if cell.condition.cache != "cold"] or starts
    shuffler, picked = random.Random(f"{seed} {number}"), []
    for low, high in _DEPTHS:
        in_range = [s for s in starts if low <= len(s[0].steps[s[1]].prompt.tokens) / len(fitted_on) <= high]
        if not (in_range or starts):
            continue
        cell, index = shuffler.choice(in_range or starts)
        starts.remove((cell, index))
        cache = open_cache(cell.condition.cache_policy, model, cell.settings)
        stretch: list[Check] = []
        for step in cell.steps[index : index + 1 + (cell.condition.cache != "cold") * _WARM_REQUESTS]:
            # A compaction would make the stretch as dear as two more cold requests.
            if not step.script or step.prompt.tokens is fitted_on or (stretch and step.kind == "summary"):
                break
            script = cache.serve(step.prompt.tokens, step.reply or Tokens(), turns_of(step.prompt))
            stretch.append(Check(step, script, planned.get((step.prompt, script.reused_tokens), cell)))
        picked.append(stretch)
    return picked


def measure(stretch: Sequence[Check], host: Host, advance: Callable[[Feed], None]) -> Iterator[Timing]:
    for check in stretch:
        yield serve(check.script, len(check.step.prompt.tokens), host)[:2]
        for feed in feeds_in(check.script.prefill):
            advance(feed)


def as_rows(
    stretch: Sequence[Check], timings: Sequence[Timing], profile: Profile, number: int
) -> list[CheckRow]:
    return [
        CheckRow(
            model=check.cell.row.model,
            session=check.cell.session.name,
            condition=check.cell.values,
            request=check.step.request,
            kind=check.step.kind,
            prompt_tokens=len(check.step.prompt.tokens),
            reused_tokens=check.script.reused_tokens,
            measured_seconds=measured_seconds,
            derived_seconds=profile.seconds(check.script.prefill),
            round=number,
            measured_decode_seconds=decode_seconds(check.step, token_seconds),
            derived_decode_seconds=decode_seconds(
                check.step, profile.at("token", len(check.step.prompt.tokens))
            ),
        )
        for check, (measured_seconds, token_seconds) in zip(stretch, timings, strict=True)
        if profile.covers(check.script.prefill)
    ]


def error(rows: Sequence[CheckRow], warm: bool) -> float | None:
    """The median error of the warm or the cold requests, or that of their total if larger."""
    pairs = [(row.derived_seconds, row.measured_seconds) for row in rows if bool(row.reused_tokens) == warm]
    if not pairs:
        return None
    derived_seconds, measured_seconds = map(sum, zip(*pairs, strict=True))
    return max(
        median(abs(ours / true - 1) for ours, true in pairs), abs(derived_seconds / measured_seconds - 1)
    )
