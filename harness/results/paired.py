"""Rates and paired differences over decisions that come in clusters: a session's turns, or a single task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.results.intervals import LEVEL, student_quantile, wilson_interval

POWER = 0.8


@dataclass(frozen=True)
class Rate:
    value: float
    interval: tuple[float, float] | None
    """None with a single cluster, which says nothing of how clusters differ."""


@dataclass(frozen=True)
class Difference:
    value: float
    pairs: int
    margin: float | None
    """Half the width of an interval that holds for its whole family of comparisons at once."""
    detectable: float | None
    """The smallest true difference that would have been found with a chance of POWER."""

    @property
    def found(self) -> bool:
        return self.margin is not None and abs(self.value) > self.margin


def rate(scores: Sequence[float], clusters: Sequence[str]) -> Rate:
    """Korn and Graubard's: a score interval on the number of independent trials with the same variance."""
    values = np.asarray(scores, dtype=float)
    mean, (variance, count) = float(values.mean()), _variance_of_mean(values, clusters)
    if count < 2:
        return Rate(mean, None)
    spread = mean * (1 - mean)
    # Clustering may cost trials and never adds any. With no variation, only whole clusters are sure trials.
    trials = spread / max(variance, float(values.var()) / len(values)) if values.var() > 1e-12 else count
    trials *= (
        student_quantile(1 - LEVEL / 2, len(values) - 1) / student_quantile(1 - LEVEL / 2, count - 1)
    ) ** 2
    return Rate(mean, wilson_interval(mean * trials, trials))


def difference(differences: Sequence[float], clusters: Sequence[str], comparisons: int = 1) -> Difference:
    """Student's interval on clusters, widened by Bonferroni's rule for a family of `comparisons`."""
    values = np.asarray(differences, dtype=float)
    mean, pairs, (variance, count) = float(values.mean()), len(values), _variance_of_mean(values, clusters)
    if count < 2:
        return Difference(mean, pairs, None, None)
    critical = student_quantile(1 - LEVEL / 2 / comparisons, count - 1)
    reach = critical + student_quantile(POWER, count - 1)
    if not np.isin(values, (-1, 0, 1)).all():
        return Difference(mean, pairs, critical * math.sqrt(variance), reach * math.sqrt(variance))
    # As if one more pair had disagreed (Agresti and Min), so that no disagreement does not read as certainty.
    variance += 1 / pairs**2
    # A true effect d makes more pairs disagree, so it solves d² = reach² (variance + d (1 - d) / pairs).
    slope = reach**2 / pairs
    detectable = (slope + math.sqrt(slope**2 + 4 * (1 + slope) * reach**2 * variance)) / (2 + 2 * slope)
    return Difference(mean, pairs, critical * math.sqrt(variance), detectable)


def margin_of_mean(values: Sequence[float], clusters: Sequence[str]) -> float | None:
    """Half the width of Student's interval on clusters, for figures that are not scores."""
    variance, count = _variance_of_mean(np.asarray(values, dtype=float), clusters)
    return None if count < 2 else student_quantile(1 - LEVEL / 2, count - 1) * math.sqrt(variance)


def _variance_of_mean(values: NDArray[np.float64], clusters: Sequence[str]) -> tuple[float, int]:
    """By leaving out one cluster at a time, which holds up with few and unequal ones. Also their number."""
    members = np.unique(clusters, return_inverse=True)[1]
    sums, sizes = np.bincount(members, values), np.bincount(members)
    if (count := len(sizes)) < 2:
        return math.nan, count
    without = (values.sum() - sums) / (len(values) - sizes)
    return float((count - 1) / count * np.sum((without - values.mean()) ** 2)), count
