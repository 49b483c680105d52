import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from harness.results.intervals import Estimate, covering_estimate, ratio_estimate, wilson_interval


@given(st.integers(0, 500), st.integers(0, 500))
def test_wilson_agrees_with_scipy(successes, failures):
    trials = max(1, successes + failures)
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected))


def test_one_repeat_gives_no_interval():
    assert covering_estimate(3.0, [3.0]) == Estimate(3.0, None)
    assert ratio_estimate(Estimate(3.0), Estimate(2.0, 0.1)) == Estimate(1.5, None)


def test_a_ratio_carries_both_margins():
    assert ratio_estimate(Estimate(3.0, 0.03), Estimate(2.0, 0.04)) == Estimate(1.5, pytest.approx(0.05))
    assert ratio_estimate(Estimate(3.0), Estimate(0.0)) is None


@pytest.mark.parametrize("repeats", [2, 3, 7])
@pytest.mark.parametrize("drift", [0, 0.1])
def test_the_interval_covers_the_true_total(repeats, drift):
    """Whether each request has its own noise, or whole repeats also run slow or fast."""
    seeded, truth = np.random.default_rng(0), np.linspace(0.1, 3, 20)
    hits = []
    for _ in range(600):
        times = truth * seeded.normal(1, 0.05, (repeats, 20)) * seeded.normal(1, drift, (repeats, 1))
        total = covering_estimate(np.median(times, axis=0).sum(), times.sum(axis=1).tolist())
        hits.append(abs(total.value - truth.sum()) <= total.margin * total.value)
    assert 0.92 < np.mean(hits) < 0.995
