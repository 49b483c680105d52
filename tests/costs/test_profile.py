import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.costs.ops import Feed, Restore, Rewind
from harness.costs.profile import Profile, Reading, probe_sizes
from harness.prompts.tokens import Tokens

STEP, LOGITS_SECONDS = 512, 0.002
TEXT = Tokens.of(range(9000))


def batch_seconds(size, depth):
    """A made-up engine with a call overhead, and slower attention below 64 tokens."""
    return 0.003 + size * 0.0005 + size * (depth + size / 2) * (2e-6 if size < 64 else 5e-7)


def true_seconds(size, depth):
    starts = range(0, size, STEP)
    return sum(batch_seconds(min(STEP, size - at), depth + at) for at in starts) + LOGITS_SECONDS


def readings_for(feeds):
    readings = [Reading("pass", depth, STEP, batch_seconds(STEP, depth)) for depth in range(1, 7680, STEP)]
    for depth in (1, 4097, 8000):
        sizes = probe_sizes(feeds, "llama", STEP)
        readings += [Reading("batch", depth, size, batch_seconds(size, depth)) for size in sizes]
        readings.append(Reading("final", depth, 1, batch_seconds(1, depth) + LOGITS_SECONDS))
    return readings


@given(st.lists(st.tuples(st.integers(1, 130) | st.integers(1, 4000), st.integers(0, 4000)), min_size=1))
def test_a_profile_prices_feeds_that_it_never_saw(shapes):
    feeds = [Feed(TEXT[:size], depth) for size, depth in shapes]
    profile = Profile(readings_for(feeds), "llama", STEP)
    for size, depth in shapes:
        assert profile.seconds([Feed(TEXT[:size], depth)]) == pytest.approx(
            true_seconds(size, depth), rel=0.02
        )


def test_one_disturbed_reading_in_three_changes_nothing():
    feeds = [Feed(TEXT[:1100], 0)]
    clean = readings_for(feeds)
    slow = [Reading(r.kind, r.depth_tokens, r.tokens, 5 * r.seconds) for r in clean]
    assert Profile(clean + slow + clean, "llama", STEP).seconds(feeds) == Profile(
        clean, "llama", STEP
    ).seconds(feeds)


def test_mlx_pays_for_a_last_token_and_for_restoring():
    readings = [Reading("batch", 1, 9, 0.5), Reading("final", 1, 1, 0.25), Reading("restore", 1, 1, 0.375)]
    ops = [Restore(0, 40, False), Rewind(30), Feed(TEXT[:10], 30)]
    assert Profile(readings, "mlx", 2048).seconds(ops) == 0.125 + 0.5 + 0.25


def test_probes_are_few_and_stand_on_both_sides_of_a_cliff():
    sizes = probe_sizes([Feed(TEXT[:size], 0) for size in range(1, 2000)], "llama", STEP)
    assert {63, 64, 65} <= set(sizes) and len(sizes) < 20
