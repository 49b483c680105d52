from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.costs import cache_llama_host
from harness.costs.cache import Turns, open_cache
from harness.costs.cache_base import Entry, Shelf
from harness.costs.memory import Settings, snapshot_bytes
from harness.costs.ops import Clear, Drop, Feed, Restore, Rewind, Save
from harness.models.shape import Attention, Recurrent, Shape
from harness.prompts.tokens import Tokens

FULL = Attention(4, 2, 64, 64)
LAYERS = {
    "dense": (FULL,),
    "sliding": (Attention(4, 2, 64, 64, window_tokens=32), FULL),
    "hybrid": (Recurrent("delta", 256, 4, 128, 32, 4), FULL),
    "unknown": None,
}
POLICIES = ["single", "checkpoints", "multi"]
SETTINGS = Settings(65536)
THINK = 7
NOTHING = Tokens()


def model_of(engine, kind):
    tokenizer = SimpleNamespace(encode=lambda text: np.array([THINK] if text == "<think>" else [1, 2]))
    return SimpleNamespace(engine=engine, shape=Shape(kind, LAYERS[kind]), tokenizer=tokenizer)


def cache_of(policy, engine, kind, settings=SETTINGS):
    return open_cache(policy, model_of(engine, kind), settings)


def text(name, count):
    return Tokens.of(range(name * 100_000, name * 100_000 + count))


def reused(cache, prompt, reply=NOTHING, turns=None):
    return cache.serve(prompt, reply, turns or Turns()).reused_tokens


def saves(script):
    return [op.tokens for op in script.prefill if isinstance(op, Save)]


class Ledger:
    """Follows steps on plain lists, and fails at any that makes no sense."""

    def __init__(self):
        self.live, self.saved = [], {}

    def run(self, ops):
        for op in ops:
            match op:
                case Clear():
                    self.live = []
                case Feed(tokens, depth_tokens):
                    assert depth_tokens == len(self.live)
                    self.live = self.live + tokens.ids().tolist()
                case Rewind(to_tokens):
                    assert 0 < to_tokens < len(self.live)
                    self.live = self.live[:to_tokens]
                case Save(key, tokens):
                    assert tokens == len(self.live) > 0 and key not in self.saved
                    self.saved[key] = self.live
                case Restore(key, tokens, partial):
                    assert len(self.saved[key]) == tokens
                    assert not partial or self.live[:tokens] == self.saved[key]
                    self.live = self.saved[key]
                case Drop(key):
                    del self.saved[key]


STEPS = st.lists(
    st.tuples(st.integers(0, 2), st.sampled_from([0, 0, 1, 5, 40, 900]), st.sampled_from([1, 3, 60, 700])),
    max_size=25,
)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("engine", ["llama", "mlx"])
@given(kind=st.sampled_from(list(LAYERS)), steps=STEPS)
def test_steps_always_build_the_prompt_and_leak_nothing(policy, engine, kind, steps):
    cache, ledger = cache_of(policy, engine, kind), Ledger()
    conversations = [text(1, 50)] * 3
    ledger.run(cache.prime(conversations[0]))
    for number, (which, cut, added) in enumerate(steps, 2):
        kept = conversations[which][: max(0, len(conversations[which]) - cut)]
        prompt, reply = kept + text(number, added - 1) or text(number, 1), text(number + 50, cut % 7)
        held = [ledger.live, *ledger.saved.values()]
        script = cache.serve(prompt, reply, Turns((min(20, len(kept)), len(kept)), added > 3))
        assert script.shared_tokens == max(prompt.shared_with(Tokens.of(ids)) for ids in held)
        assert script.reused_tokens <= script.shared_tokens
        feeds = [op for op in script.prefill if isinstance(op, Feed)]
        assert sum(len(op.tokens) for op in feeds) == len(prompt) - script.reused_tokens > 0
        assert [op.logits for op in feeds] == [False] * (len(feeds) - 1) + [True]
        assert script.prefill[-1] is feeds[-1]
        ledger.run([*script.prefill, Feed(script.reply, len(prompt)), *script.after])
        assert ledger.live == cache.live.ids().tolist() == (prompt + script.reply).ids().tolist()
        conversations[which] = prompt + reply
    ledger.run(cache.clear())
    assert (ledger.live, ledger.saved, len(cache.live)) == ([], {}, 0)


@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 1), max_size=5))))
def test_the_shelf_shortcut_equals_comparing_everything(steps):
    shelf = Shelf()
    for key, (add, ids) in enumerate(steps):
        tokens = Tokens.of(ids)
        if add:
            shelf.add(Entry(key, tokens))
        else:
            shelf.compare(tokens)
            assert all(entry.shared_tokens == tokens.shared_with(entry.tokens) for entry in shelf.entries)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("engine", ["llama", "mlx"])
@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("prefix_tokens", [10, 1000])
def test_a_primed_prefix_is_reused_in_full(policy, engine, kind, prefix_tokens):
    cache = cache_of(policy, engine, kind)
    cache.prime(text(1, prefix_tokens))
    assert reused(cache, text(1, prefix_tokens) + text(2, 500)) == prefix_tokens


@pytest.mark.parametrize(("engine", "held_tokens"), [("llama", 9), ("mlx", 10)])
def test_only_mlx_evaluates_the_last_token_of_a_reply(engine, held_tokens):
    assert (
        len(cache_of("multi", engine, "dense").serve(text(1, 9), text(2, 10), Turns()).reply) == held_tokens
    )


def test_a_reply_stops_at_the_window():
    cache = cache_of("multi", "mlx", "dense", Settings(100))
    assert len(cache.serve(text(1, 90), text(2, 50), Turns()).reply) == 10


@pytest.mark.parametrize("engine", ["llama", "mlx"])
@pytest.mark.parametrize(("policy", "expected"), [("single", 0), ("checkpoints", 0), ("multi", 500)])
def test_only_multi_survives_another_conversation(engine, policy, expected):
    cache = cache_of(policy, engine, "dense")
    reused(cache, text(1, 500))
    reused(cache, text(2, 500))
    assert reused(cache, text(1, 600)) == expected


def test_llama_server_checkpoints_at_spaced_user_messages_and_near_the_end():
    turns = Turns((1000, 5000, 9500, 12000, 15000), True)
    script = cache_of("multi", "llama", "hybrid").serve(text(1, 20000), NOTHING, turns)
    assert saves(script) == [1000, 9500, 15000, 19484, 19996]


def test_llama_server_thins_out_its_checkpoints_but_keeps_the_first():
    cache, ledger = cache_of("multi", "llama", "hybrid"), Ledger()
    for size in range(1000, 9000, 100):
        ledger.run(cache.serve(text(1, size), NOTHING, Turns((300,))).prefill)
        assert len(ledger.saved) <= 32
    assert reused(cache, text(1, 400) + text(2, 10)) == 300


def test_llama_server_leaves_a_long_conversation_that_shares_little_alone():
    cache = cache_of("multi", "llama", "dense")
    reused(cache, text(1, 1000))
    reused(cache, text(2, 1000))
    script = cache.serve(text(1, 200) + text(3, 10), NOTHING, Turns())
    assert (script.shared_tokens, script.reused_tokens) == (200, 0)


def test_llama_server_evicts_the_oldest_from_its_host_cache(monkeypatch):
    entry_bytes = snapshot_bytes(model_of("llama", "dense"), SETTINGS, 500, False)
    monkeypatch.setattr(cache_llama_host, "HOST_CACHE_BYTES", 2 * entry_bytes)
    cache = cache_of("multi", "llama", "dense")
    scripts = [cache.serve(text(name, 500), NOTHING, Turns()) for name in (1, 2, 3, 4)]
    assert [script.retained_bytes / entry_bytes for script in scripts] == [0, 1, 2, 2]
    assert [reused(cache, text(name, 501)) for name in (2, 1)] == [500, 0]


def test_mlx_server_checkpoints_after_the_system_block_and_before_a_think_opener():
    prompt = text(1, 300) + Tokens.of([THINK, 9])
    script = cache_of("multi", "mlx", "hybrid").serve(prompt, NOTHING, Turns((100, 200), True))
    assert saves(script) == [100, 300, 301]
    script = cache_of("multi", "mlx", "hybrid").serve(prompt, NOTHING, Turns((100, 200), False))
    assert saves(script) == [301]


def test_mlx_server_has_no_checkpoints_with_a_quantised_cache():
    cache = cache_of("multi", "mlx", "hybrid", Settings(4096, kv_bits=8))
    assert [reused(cache, text(1, 300), text(2, 5), Turns((100,), True)) for _ in range(2)] == [0, 0]


def test_mlx_server_keeps_ten_entries_and_spares_the_system_block():
    cache, ledger = cache_of("multi", "mlx", "hybrid"), Ledger()
    for size in range(200, 2000, 100):
        script = cache.serve(text(1, size), NOTHING, Turns((100,), size == 200))
        ledger.run(script.prefill + script.after)
    assert len(ledger.saved) == 10
    assert reused(cache, text(1, 150)) == 100


def test_retained_bytes_are_unknown_for_an_unknown_architecture():
    assert cache_of("multi", "mlx", "unknown").serve(text(1, 9), NOTHING, Turns()).retained_bytes is None
    assert cache_of("single", "mlx", "unknown").serve(text(1, 9), NOTHING, Turns()).retained_bytes == 0
