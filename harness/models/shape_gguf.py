"""A model's shape from its GGUF metadata."""

from typing import Any

from harness.models.shape import MAX_LAYERS, Attention, Layer, Recurrent, Shape, checked_shape

_FULL = {
    *("deepseek2", "gemma", "glm4", "glm4moe", "granite", "granitemoe", "llama", "minimax-m2", "mistral3"),
    *("phi3", "qwen2", "qwen2moe", "qwen2vl", "qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe"),
    *("seed_oss", "smollm3", "starcoder2"),
}
# Unless the file says otherwise, one layer in this many is full and the others slide.
_SLIDING_PERIOD = {
    "cohere2": 4,
    "gemma2": 2,
    "gemma3": 6,
    "gemma3n": 5,
    "gemma4": 6,
    "gpt-oss": 2,
    "olmo2": 4,
}
_DELTA = {"qwen3next", "qwen35", "qwen35moe"}
# In these, a layer without KV heads is recurrent.
_MAMBA2 = {"granitehybrid", "nemotron_h", "nemotron_h_moe"}
_CONV = {"lfm2", "lfm2moe"}
_KNOWN = {*_FULL, *_SLIDING_PERIOD, *_DELTA, *_MAMBA2, *_CONV}


def shape_from_gguf(metadata: dict[str, Any]) -> Shape:
    architecture = str(metadata.get("general.architecture", "unknown"))
    if architecture not in _KNOWN:
        return Shape(architecture)
    values = {key.removeprefix(f"{architecture}."): value for key, value in metadata.items()}
    return checked_shape(architecture, lambda: _shape(architecture, values))


def _shape(architecture: str, values: dict[str, Any]) -> Shape:
    count = values["block_count"] - values.get("nextn_predict_layers", 0)
    if count > MAX_LAYERS:
        return Shape(architecture)
    by_layer = [
        {key: value[index] if isinstance(value, list) else value for key, value in values.items()
         if not isinstance(value, list) or len(value) >= count}
        for index in range(count)
    ]  # fmt: skip
    layers = (_layer(architecture, own, index, count) for index, own in enumerate(by_layer))

    def widest(key: str) -> int:
        return int(max(own.get(key, 0) for own in by_layer))

    experts, dense_width = widest("expert_used_count"), widest("feed_forward_length")
    expert_width = widest("expert_feed_forward_length") or dense_width if experts else 0
    if experts and not values.get("leading_dense_block_count") and architecture != "gemma4":
        dense_width = widest("expert_shared_feed_forward_length")
    return Shape(
        architecture,
        tuple(filter(None, layers)),
        hidden_width=values["embedding_length"],
        feed_forward_width=dense_width,
        expert_width=expert_width,
        active_experts=experts,
        vocabulary_tokens=values.get("tokenizer.ggml.tokens", 0),
    )


def _layer(architecture: str, own: dict[str, Any], index: int, count: int) -> Layer | None:
    heads = own["attention.head_count"]
    kv_heads = own.get("attention.head_count_kv", heads)
    if architecture in _DELTA:
        by_interval = (index + 1) % own.get("full_attention_interval", 4)
        recurrent = own.get("attention.recurrent_layers", by_interval)
    else:
        recurrent = not kv_heads
    if not recurrent:
        return _attention(architecture, own, index, count, kv_heads)
    if architecture in _CONV:
        return Recurrent("conv", own["embedding_length"], own["shortconv.l_cache"])
    if architecture.startswith("nemotron_h") and own["feed_forward_length"]:
        return None
    inner, state_dim = own["ssm.inner_size"], own["ssm.state_size"]
    return Recurrent(
        "delta" if architecture in _DELTA else "mamba2",
        inner + 2 * own["ssm.group_count"] * state_dim,
        own["ssm.conv_kernel"],
        inner,
        state_dim,
        own["ssm.time_step_rank"],
    )


def _attention(architecture: str, own: dict[str, Any], index: int, count: int, kv_heads: int) -> Attention:
    heads = own["attention.head_count"]
    key_dim = own.get("attention.key_length") or own["embedding_length"] // heads
    value_dim = own.get("attention.value_length") or own["embedding_length"] // heads
    if "attention.key_length_mla" in own:
        return Attention(heads, 1, key_dim, 0)
    shared = index >= count - own.get("attention.shared_kv_layers", 0)
    if architecture in _SLIDING_PERIOD and (window_tokens := own.get("attention.sliding_window")):
        # Either this layer's own flag or the period of the pattern.
        pattern = own.get("attention.sliding_window_pattern", _SLIDING_PERIOD[architecture])
        if pattern if isinstance(pattern, bool) else not pattern or (index + 1) % pattern:
            key_dim = own.get("attention.key_length_swa", key_dim)
            value_dim = own.get("attention.value_length_swa", value_dim)
            return Attention(heads, kv_heads, key_dim, value_dim, window_tokens, shared)
    return Attention(heads, kv_heads, key_dim, value_dim, None, shared)
