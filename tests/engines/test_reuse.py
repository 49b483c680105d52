"""Every policy on both real engines, with tiny random models."""

import numpy as np
import pytest

from harness.costs.cache import Turns, open_cache
from harness.costs.memory import Settings
from harness.costs.ops import Clear, Drop, Feed, Restore, Rewind, Save
from harness.engines.worker import Refused, Worker
from harness.prompts.tokens import Tokens
from tests.engines.driving import cold_logits, distance, random_requests, serve, words

# A small step makes llama.cpp's sliding ring wrap within short prompts.
SETTINGS = Settings(2048, prefill_step_tokens=64)
TOLERANCE = 0.02
MODELS = [(kind, engine) for engine in ("llama", "mlx") for kind in ("dense", "sliding", "hybrid")]


@pytest.fixture(scope="module", params=MODELS, ids="-".join)
def loaded(request, tiny):
    model, weights = tiny(*request.param)
    with Worker(model, weights, SETTINGS, None) as worker:
        yield request.param[0], model, worker


@pytest.fixture
def worker(loaded):
    loaded[2].run([Clear()])
    return loaded[2]


@pytest.fixture
def new_cache(loaded, worker):
    made = []

    def make(policy):
        made.append(open_cache(policy, loaded[1], SETTINGS))
        return made[-1]

    yield make
    for cache in made:
        worker.run(cache.clear())


@pytest.mark.parametrize("policy", ["single", "checkpoints", "multi"])
def test_warm_requests_give_the_logits_of_cold_ones(worker, new_cache, policy):
    requests = list(random_requests(seed=1, count=16, scale_tokens=60))
    cache = new_cache(policy)
    worker.run(cache.prime(requests[0][0][:40]))
    served = [serve(worker, cache, *request) for request in requests]
    assert served[0][0].reused_tokens == 40
    assert sum(script.reused_tokens > 40 for script, _ in served) >= 3
    for (prompt, _, _), (_, logits) in zip(requests, served, strict=True):
        assert distance(logits, cold_logits(worker, prompt)) < TOLERANCE


def test_the_tolerance_would_catch_a_stale_cache(worker):
    tail = words(2, 4)
    stale = cold_logits(worker, words(0, 40) + tail)
    assert distance(stale, cold_logits(worker, words(1, 40) + tail)) > 5 * TOLERANCE


@pytest.mark.parametrize("policy", ["single", "checkpoints", "multi"])
def test_a_cache_that_cannot_rewind_reuses_less_than_is_shared(loaded, worker, new_cache, policy):
    cache, first, turns = new_cache(policy), words(0, 600), Turns((100,), True)
    serve(worker, cache, first, Tokens(), turns)
    script, _ = serve(worker, cache, first[:150] + Tokens.of([1, 2, 3]), Tokens(), turns)
    assert script.shared_tokens == 150
    if loaded[0] == "dense":
        assert script.reused_tokens == 150
    else:
        assert script.reused_tokens in ((0,) if policy == "single" else (99, 100))


def test_the_engine_refuses_a_rewind_that_it_cannot_do(loaded, worker):
    worker.run([Feed(words(0, 600), 0)])
    if loaded[0] != "dense":
        with pytest.raises(Refused):
            worker.run([Rewind(150)])
    assert worker.depth_tokens() == 600


def test_steps_that_make_no_sense_are_refused(worker):
    worker.run([Feed(words(0, 5), 0, logits=False)])
    overflow, unknown_token = Feed(words(0, 2044), 5), Feed(Tokens.of([10**8]), 5)
    for op in (Feed(words(0, 1), 4), Rewind(6), Save(1, 4, False), Restore(9, 5, False), Drop(9)):
        with pytest.raises(Refused):
            worker.run([op])
    for attempt in (lambda: worker.run([overflow]), lambda: worker.run([unknown_token]), worker.logits):
        with pytest.raises(Refused):
            attempt()


def test_a_sequence_restored_from_disk_carries_on(worker):
    prompt = words(0, 310)
    expected = cold_logits(worker, prompt)
    worker.run([Clear(), Feed(prompt[:300], 0)])
    load = worker.restore_from_disk()
    assert load.seconds > 0 and load.page_cached
    assert [path.name for path in worker._process.scratch.iterdir()] == ["log"]
    worker.run([Feed(prompt[300:], 300)])
    assert distance(worker.logits(), expected) < TOLERANCE


@pytest.mark.parametrize("count", [1, 6])
def test_timed_decoding_leaves_those_very_tokens_in_the_cache(worker, count):
    prompt = words(0, 50 + count + 2)
    expected = cold_logits(worker, prompt)
    worker.run([Clear(), Feed(prompt[:50], 0)])
    seconds = worker.time_decode(prompt[50:-2])
    assert len(seconds) == count and min(seconds) > 0
    worker.run([Feed(prompt[-2:], 50 + count)])
    assert distance(worker.logits(), expected) < TOLERANCE


def test_generation_is_greedy_continues_and_stops(worker):
    first = np.argmax(cold_logits(worker, words(0, 20)))
    whole = worker.generate(6, ())
    assert (whole[0], len(whole), worker.depth_tokens()) == (first, 6, 26)
    cold_logits(worker, words(0, 20))
    assert worker.generate(2, ()) + worker.generate(4, ()) == whole
    cold_logits(worker, words(0, 20))
    assert worker.generate(6, {whole[2]}) == whole[: whole.index(whole[2]) + 1]


def test_memory_is_split_and_snapshots_count_until_the_peak_is_reset(loaded, worker):
    worker.reset_peak()
    worker.run([Feed(words(0, 200), 0), Save(0, 200, False), Feed(words(1, 9), 200), Drop(0)])
    memory = worker.memory()
    assert memory.weights_bytes == pytest.approx(loaded[1].weights_bytes, rel=0.05)
    assert min(memory.kv_bytes, memory.retained_bytes, memory.scratch_bytes) > 0
    assert (memory.state_bytes > 0) == (loaded[0] == "hybrid")
    worker.reset_peak()
    worker.run([Feed(words(2, 1), 209)])
    assert worker.memory().retained_bytes == 0


@pytest.mark.parametrize("policy", ["single", "multi"])
def test_policies_never_ask_for_a_window_that_llama_cpp_has_overwritten(tiny, policy):
    model, weights = tiny("sliding", "llama")
    with Worker(model, weights, SETTINGS, None) as worker:
        rewinds = 0
        for seed in range(12):
            cache = open_cache(policy, model, SETTINGS)
            for request in random_requests(seed, count=40, scale_tokens=70):
                script, _ = serve(worker, cache, *request)
                rewinds += any(isinstance(op, Rewind) for op in script.prefill)
            worker.run(cache.clear())
    assert rewinds > 30
