import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.results.intervals import wilson_interval
from harness.results.paired import difference, rate


def tasks(count):
    return list(map(str, range(count)))


def test_one_session_gives_no_interval():
    assert rate([1, 0, 1], ["a"] * 3).interval is None
    change = difference([1, 1, 1], ["a"] * 3)
    assert (change.margin, change.detectable, change.found) == (None, None, False)


def test_no_disagreement_is_not_certainty():
    assert difference([0] * 50, tasks(50)).margin > 0.03


def test_separate_tasks_give_wilsons_interval():
    assert rate([1] * 70 + [0] * 30, tasks(100)).interval == pytest.approx(
        wilson_interval(70, 100), abs=0.002
    )


def test_repeating_each_decision_adds_no_certainty():
    scores = [1, 0, 1, 1, 0, 1, 0, 1, 1, 1] * 3
    once, tenfold = rate(scores, tasks(30)).interval, rate(scores * 10, tasks(30) * 10).interval
    assert tenfold[0] <= once[0] and tenfold[1] >= once[1]


def test_an_effect_of_the_detectable_size_is_found_four_times_in_five():
    draw = np.random.default_rng(0)
    size = difference(draw.normal(0, 0.3, 20_000)[:200], tasks(200), 11).detectable
    found = [difference(draw.normal(size, 0.3, 200), tasks(200), 11).found for _ in range(400)]
    assert 0.68 < np.mean(found) < 0.9


@pytest.mark.parametrize("each_way", [0, 2, 5])
def test_the_same_holds_for_right_or_wrong_scores(each_way):
    draw, noise = np.random.default_rng(0), each_way / 72
    size = difference([1, -1] * each_way + [0] * (72 - 2 * each_way), tasks(72), 11).detectable
    samples = draw.choice([-1, 1, 0], (400, 72), p=[noise + size, noise, 1 - 2 * noise - size])
    assert 0.75 < np.mean([difference(sample, tasks(72), 11).found for sample in samples]) < 0.95


def test_a_small_steady_shift_in_probability_is_found():
    assert difference(np.random.default_rng(0).normal(-0.01, 0.02, 112), tasks(112), 11).found


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from("abcd")), min_size=1))
def test_intervals_hold_their_value_and_widen_with_the_family(sample):
    scores, clusters = zip(*sample, strict=True)
    found, alone, among = (
        rate(scores, clusters),
        difference(scores, clusters),
        difference(scores, clusters, 9),
    )
    if len(set(clusters)) > 1:
        assert -1e-9 <= found.interval[0] <= found.value + 1e-9 <= found.interval[1] + 2e-9 <= 1 + 3e-9
        assert 0 <= alone.margin <= among.margin and alone.detectable <= among.detectable
