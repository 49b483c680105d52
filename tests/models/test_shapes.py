import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.models.names import find_source
from harness.models.shape import Attention, Recurrent
from harness.models.shape_config import shape_from_config
from harness.models.shape_gguf import shape_from_gguf
from tests import tiny_models

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "sliding_window": 100,
}
FULL = Attention(4, 2, 64, 64)


def from_gguf(architecture, values):
    values = {"block_count": 4, "embedding_length": 256, "attention.head_count": 4} | values
    named = {f"{architecture}.{key}": value for key, value in values.items()}
    return shape_from_gguf({"general.architecture": architecture} | named)


@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_a_config_and_a_gguf_give_one_shape(tmp_path, kind):
    gguf = tiny_models.build(kind, "llama", tmp_path, layers=6, period=3)
    shape = find_source(gguf).shape
    assert shape.layers == find_source(gguf.removesuffix(".gguf") + "/config.json").shape.layers
    assert (shape.recurrent, shape.sliding_window_tokens) == (
        kind == "hybrid",
        64 if kind == "sliding" else None,
    )


@pytest.mark.parametrize("architecture", ["mistral", "qwen2", "phi3"])
def test_a_window_that_the_engines_ignore_is_ignored(architecture):
    assert shape_from_config(CONFIG | {"model_type": architecture}, "llama").layers == (FULL,) * 4


def test_gemma_2_slides_only_on_llama_cpp():
    config = CONFIG | {"model_type": "gemma2", "head_dim": 64}
    assert shape_from_config(config, "llama").sliding_window_tokens == 100
    assert shape_from_config(config, "mlx").sliding_window_tokens is None


def test_per_layer_values_and_shared_layers_in_a_gguf():
    values = {"head_count_kv": [2, 1, 2, 1], "sliding_window_pattern": [True, False, True, False]}
    values |= {"sliding_window": 100, "shared_kv_layers": 2, "key_length": 128, "value_length": 128}
    values |= {"key_length_swa": 64, "value_length_swa": 64}
    shape = from_gguf("gemma4", {f"attention.{key}": value for key, value in values.items()})
    assert shape.layers[:2] == (Attention(4, 2, 64, 64, 100), Attention(4, 1, 128, 128))
    assert [layer.cached_width for layer in shape.layers] == [256, 256, 0, 0]


def test_latent_attention_and_prediction_layers_in_a_gguf():
    values = {"attention.key_length": 576, "attention.key_length_mla": 192, "nextn_predict_layers": 1}
    assert [layer.cached_width for layer in from_gguf("deepseek2", values).layers] == [576] * 3


def test_mamba_layers_in_a_gguf():
    values = {"attention.head_count_kv": [0, 0, 2, 0], "feed_forward_length": [0, 512, 0, 512]}
    values |= {"ssm.inner_size": 512, "ssm.state_size": 16, "ssm.group_count": 2, "ssm.conv_kernel": 4}
    shape = from_gguf("nemotron_h", values | {"ssm.time_step_rank": 8})
    assert shape.layers == (Recurrent("mamba2", 576, 4, 512, 16, 8), FULL)


def test_an_unknown_architecture_is_unknown():
    assert shape_from_config(CONFIG | {"model_type": "homemade"}, "mlx").layers is None
    assert from_gguf("homemade", {}).layers is None


@given(
    st.sampled_from(["num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads"]),
    st.sampled_from(["4", -4, 4.5, [4], {}, 10**12]),
)
def test_a_senseless_size_gives_an_unknown_shape(key, value):
    assert shape_from_config(CONFIG | {key: value}, "llama").layers is None
