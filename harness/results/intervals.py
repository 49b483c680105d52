"""95% intervals for proportions, totals and their ratios."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEVEL = 0.05
_UPPER_TAIL = 1 - LEVEL / 2


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float | None = None
    """Half the interval's width, as a fraction of the value. None where nothing was repeated."""


def student_quantile(share: float, freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, share))


def wilson_interval(successes: float, trials: float) -> tuple[float, float]:
    z = statistics.NormalDist().inv_cdf(_UPPER_TAIL)
    centre = successes + z**2 / 2
    spread = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4)
    low = 0.0 if successes == 0 else (centre - spread) / (trials + z**2)
    high = 1.0 if successes == trials else (centre + spread) / (trials + z**2)
    return low, high


def covering_estimate(value: float, replicates: Sequence[float]) -> Estimate:
    """Wide enough to hold Student's interval on the replicates, so that a bias of `value` counts too.

    A replicate is a whole replay, since a slow spell delays neighbouring requests alike.
    """
    count = len(replicates)
    if count < 2 or value <= 0:
        return Estimate(value)
    error = student_quantile(_UPPER_TAIL, count - 1) * statistics.stdev(replicates) / math.sqrt(count)
    return Estimate(value, (abs(statistics.fmean(replicates) - value) + error) / value)


def ratio_estimate(top: Estimate, bottom: Estimate) -> Estimate | None:
    if bottom.value <= 0:
        return None
    if top.margin is None or bottom.margin is None:
        return Estimate(top.value / bottom.value)
    return Estimate(top.value / bottom.value, math.hypot(top.margin, bottom.margin))
