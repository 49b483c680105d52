from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.costs.memory import Settings, needed_bytes, predict_memory, snapshot_bytes
from harness.models.names import find_source
from harness.models.shape import Attention, Recurrent, Shape
from harness.models.shape_config import shape_from_config
from tests import tiny_models

BASE = {
    "num_hidden_layers": 4,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "vocab_size": 64,
    "rms_norm_eps": 1e-6,
    "max_position_embeddings": 1024,
    "rope_theta": 10000.0,
    "dtype": "float32",
}
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 48}
LATENT = {
    "kv_lora_rank": 32,
    "q_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 16,
    "v_head_dim": 16,
}
YARN = {"type": "yarn", "factor": 2, "mscale": 1.0, "mscale_all_dim": 1.0}
ARCHITECTURES = {
    "qwen3": {"tie_word_embeddings": True},
    "gemma2": {"sliding_window": 48},
    "gpt_oss": ALTERNATING | {"num_local_experts": 2, "num_experts_per_tok": 1},
    "gemma4_text": ALTERNATING
    | {"global_head_dim": 64, "num_global_key_value_heads": 1, "attention_k_eq_v": True}
    | {"num_kv_shared_layers": 2, "hidden_size_per_layer_input": 0},
    "deepseek_v2": LATENT | {"rope_scaling": YARN},
    "deepseek_v3": LATENT,
    "qwen3_5": {"full_attention_interval": 2, "linear_num_key_heads": 1, "linear_num_value_heads": 2}
    | {"linear_key_head_dim": 32, "linear_value_head_dim": 16, "linear_conv_kernel_dim": 4},
    "nemotron_h": {"hybrid_override_pattern": "M-*M", "mamba_num_heads": 4, "mamba_head_dim": 16}
    | {
        "ssm_state_size": 32,
        "n_groups": 2,
        "conv_kernel": 4,
        "layer_norm_epsilon": 1e-5,
        "use_conv_bias": True,
    }
    | dict.fromkeys(("attention_bias", "mamba_proj_bias", "mlp_bias", "use_bias"), False),
}


def sized(engine, *layers):
    return SimpleNamespace(
        engine=engine, shape=Shape("test", layers or None, 1024, 4096), weights_bytes=10**9
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_cache_sizes_are_those_of_mlx(architecture):
    pytest.importorskip("mlx_lm")
    import mlx.core as mx
    from mlx_lm.models.cache import make_prompt_cache

    config = BASE | ARCHITECTURES[architecture] | {"model_type": architecture}
    module = import_module(f"mlx_lm.models.{architecture}")
    network = module.Model(module.ModelArgs.from_dict(config))
    cache = make_prompt_cache(network)
    for count in (300, 1):
        network(mx.zeros((1, count), mx.int32), cache=cache)
    model = SimpleNamespace(engine="mlx", shape=shape_from_config(config, "mlx"))
    assert snapshot_bytes(model, Settings(1024), 301, partial=False) == sum(layer.nbytes for layer in cache)


@pytest.mark.parametrize("kind", tiny_models.KINDS)
@pytest.mark.parametrize("settings", [Settings(5000), Settings(8192, 8, 128), Settings(3000, 4)], ids=str)
def test_sizes_are_those_of_llama_cpp(tmp_path, kind, settings):
    pytest.importorskip("llama_cpp")
    from harness.costs.ops import Feed, Save
    from harness.engines.worker import Worker
    from harness.prompts.tokens import Tokens

    path = tiny_models.build(kind, "llama", tmp_path, hidden=128, feed_forward=384, kv_heads=2)
    source = find_source(path)
    predicted = predict_memory(source, settings, depth_tokens=0, new_tokens=100, device="cpu")
    with Worker(source, SimpleNamespace(path=Path(path)), settings, None) as worker:
        worker.run([Feed(Tokens.of(np.arange(100)), 0), Save(0, 100, partial=False)])
        measured = worker.memory()
        on_cpu = worker.describe()["device"] == "CPU"
    assert predicted.weights_bytes == measured.weights_bytes
    # llama.cpp logs its buffers to a hundredth of a MiB.
    assert predicted.kv_bytes == pytest.approx(measured.kv_bytes, abs=2**20 / 100)
    assert predicted.state_bytes == pytest.approx(measured.state_bytes, abs=2**20 / 100)
    # A snapshot also holds a few headers.
    assert snapshot_bytes(source, settings, 100, False) == pytest.approx(measured.retained_bytes, abs=2000)
    if on_cpu:
        assert predicted.scratch_bytes == pytest.approx(measured.scratch_bytes, rel=0.15)


@pytest.mark.parametrize(
    ("head_dim", "kv_bits", "device", "scores"),
    [(128, 16, "metal", 0), (256, 16, "metal", 1), (128, 8, "metal", 1), (128, 16, "cpu", 1)],
)
def test_only_fused_attention_avoids_the_score_tensor(head_dim, kv_bits, device, scores):
    model = sized("mlx", *[Attention(32, 2, head_dim, head_dim)] * 4)
    memory = predict_memory(
        model, Settings(2**17, kv_bits), depth_tokens=129_000, new_tokens=2049, device=device
    )
    assert round(memory.scratch_bytes / (32 * 2048 * 2**17 * 2), 1) == pytest.approx(scores, abs=0.11)


@given(
    st.sampled_from(["llama", "mlx"]), st.integers(0, 30_000), st.integers(1, 30_000), st.integers(0, 10**9)
)
def test_a_request_needs_no_more_than_its_peak(engine, depth, new, retained):
    model = sized(
        engine, Recurrent("delta", 512, 4, 256, 64, 4), Attention(8, 2, 64, 64, 512), Attention(8, 2, 64, 64)
    )
    settings, request = (
        Settings(65536),
        {"depth_tokens": depth, "new_tokens": new, "retained_bytes": retained},
    )
    memory, needed = predict_memory(model, settings, **request), needed_bytes(model, settings, **request)
    assert memory.peak_bytes == sum(vars(memory).values())
    assert needed == memory.peak_bytes if engine == "mlx" else needed < memory.peak_bytes
    assert needed > model.weights_bytes + retained + (depth + new) * 2 * 128 * 2


@pytest.mark.parametrize("engine", ["llama", "mlx"])
def test_a_partial_snapshot_stops_growing(engine):
    model = sized(engine, Attention(8, 2, 64, 64, 512), Attention(8, 2, 64, 64))
    short, long, longer = (
        snapshot_bytes(model, Settings(65536), n, partial=True) for n in (100, 600, 60_000)
    )
    assert short < long == longer < snapshot_bytes(model, Settings(65536), 600, partial=False)


def test_an_unknown_architecture_has_an_unknown_peak():
    model = sized("llama")
    memory = predict_memory(model, Settings(8192), depth_tokens=0, new_tokens=10)
    assert (memory.weights_bytes, memory.kv_bytes, memory.peak_bytes) == (10**9, None, None)
    assert snapshot_bytes(model, Settings(8192), 10, partial=False) is None
