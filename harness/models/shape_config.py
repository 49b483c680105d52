"""A model's shape from its config.json."""

from typing import Any

from harness.models.shape import MAX_LAYERS, Attention, Engine, Layer, Recurrent, Shape, checked_shape

# Both engines keep every token of every layer for these, whatever `sliding_window` says.
_FULL = {
    *("gemma", "glm4", "glm4_moe", "granite", "granitemoe", "minimax_m2", "mixtral", "olmo2", "phi3"),
    *("qwen2", "qwen2_moe", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_vl", "qwen3_vl_moe"),
    *("seed_oss", "smollm3", "starcoder2"),
}
# Without `layer_types`, one layer in this many is full and the others slide.
_SLIDING_PERIOD = {
    **{"cohere2": 4, "gemma2": 2, "gemma3": 6, "gemma3n": 5, "gemma4": 6, "gpt_oss": 2, "olmo3": 4},
    **dict.fromkeys(("llama", "mistral", "ministral3"), 1),
}
_LATENT = {"deepseek_v2", "deepseek_v3", "glm4_moe_lite", "kimi_k2"}
_DELTA = {"qwen3_next", "qwen3_5", "qwen3_5_moe"}
_LISTED = {"granitemoehybrid", "lfm2", "lfm2_moe"}
_KNOWN = {*_FULL, *_SLIDING_PERIOD, *_LATENT, *_DELTA, *_LISTED, "nemotron_h"}


def text_config(config: dict[str, Any]) -> dict[str, Any]:
    inner = config.get("text_config")
    merged = config | inner if isinstance(inner, dict) else config
    return {key: value for key, value in merged.items() if value is not None}


def shape_from_config(config: dict[str, Any], engine: Engine) -> Shape:
    config = text_config(config)
    architecture = str(config.get("model_type", "unknown")).removesuffix("_text")
    if architecture not in _KNOWN:
        return Shape(architecture)
    if architecture == "gemma3" and "text_config" in config:
        # The multimodal models' files leave out what equals these defaults, which mlx-lm supplies.
        config = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256} | config
    return checked_shape(architecture, lambda: _shape(architecture, config, engine))


def _shape(architecture: str, config: dict[str, Any], engine: Engine) -> Shape:
    count = config["num_hidden_layers"]
    if count > MAX_LAYERS:
        return Shape(architecture)
    kinds = _layer_kinds(architecture, config, engine, count)
    first_shared = count - config.get("num_kv_shared_layers", 0)
    layers: list[Layer] = []
    for index in range(count):
        if kinds[index] in ("full_attention", "sliding_attention", "attention"):
            sliding = kinds[index] == "sliding_attention"
            layers.append(_attention(architecture, config, engine, sliding, index >= first_shared))
        elif kinds[index] not in ("mlp", "moe"):
            layers.append(_recurrent(architecture, config))
    experts = config.get("num_experts_per_tok") or config.get("top_k_experts") or 0
    dense_width = config.get("intermediate_size", 0)
    if experts and not config.get("first_k_dense_replace") and architecture != "gemma4":
        shared_keys = ("shared_expert_", "moe_shared_expert_", "shared_")
        dense_width = max(config.get(f"{key}intermediate_size", 0) for key in shared_keys)
    return Shape(
        architecture,
        tuple(layers),
        hidden_width=config["hidden_size"],
        feed_forward_width=dense_width,
        expert_width=config.get("moe_intermediate_size") or config["intermediate_size"] if experts else 0,
        active_experts=experts,
        vocabulary_tokens=config.get("vocab_size", 0),
        activation_bytes=4 if config.get("dtype", config.get("torch_dtype")) == "float32" else 2,
    )


def _layer_kinds(architecture: str, config: dict[str, Any], engine: Engine, count: int) -> list[str]:
    # mlx-lm gives Gemma 2 no rotating cache.
    if architecture in _FULL | _LATENT or (architecture, engine) == ("gemma2", "mlx"):
        return ["full_attention"] * count
    if listed := config.get("layer_types") or config.get("layers_block_type"):
        return list(listed)
    if architecture == "nemotron_h":
        return [
            {"M": "mamba", "*": "attention"}.get(code, "mlp") for code in config["hybrid_override_pattern"]
        ]
    if architecture in _LISTED:
        return ["attention" if index in config["full_attn_idxs"] else "conv" for index in range(count)]
    if architecture in _DELTA:
        period, other = config.get("full_attention_interval", 4), "linear_attention"
    else:
        period, other = (
            config.get("sliding_window_pattern", _SLIDING_PERIOD[architecture]),
            "sliding_attention",
        )
    return [other if (index + 1) % period else "full_attention" for index in range(count)]


def _attention(
    architecture: str, config: dict[str, Any], engine: Engine, sliding: bool, shared: bool
) -> Attention:
    heads = config["num_attention_heads"]
    if architecture in _LATENT:
        rope_dim = config["qk_rope_head_dim"]
        if (architecture, engine) == ("deepseek_v2", "mlx"):  # stored expanded there
            return Attention(heads, heads, config["qk_nope_head_dim"] + rope_dim, config["v_head_dim"])
        expanded_dim = config["qk_nope_head_dim"] + config["v_head_dim"]
        return Attention(heads, 1, config["kv_lora_rank"] + rope_dim, 0, expanded_dim=expanded_dim)
    if architecture.startswith("gemma"):
        # Gemma's sizes do not follow from the others, so a file that leaves them out tells us nothing.
        kv_heads, dim = config["num_key_value_heads"], config["head_dim"]
    else:
        kv_heads = config.get("num_key_value_heads", heads)
        dim = config.get("head_dim") or config["hidden_size"] // heads
    if architecture == "gemma4" and not sliding:
        dim = config.get("global_head_dim", dim)
        if config.get("attention_k_eq_v"):
            kv_heads = config.get("num_global_key_value_heads", kv_heads)
    return Attention(heads, kv_heads, dim, dim, config["sliding_window"] if sliding else None, shared)


def _recurrent(architecture: str, config: dict[str, Any]) -> Recurrent:
    if architecture.startswith("lfm2"):
        return Recurrent("conv", config["hidden_size"], config["conv_L_cache"])
    if architecture in _DELTA:
        keys = ("linear_num_value_heads", "linear_value_head_dim", "linear_num_key_heads")
        keys_of_state = ("linear_key_head_dim", "linear_conv_kernel_dim")
    elif architecture == "nemotron_h":
        keys, keys_of_state = (
            ("mamba_num_heads", "mamba_head_dim", "n_groups"),
            ("ssm_state_size", "conv_kernel"),
        )
    else:
        keys, keys_of_state = (
            ("mamba_n_heads", "mamba_d_head", "mamba_n_groups"),
            ("mamba_d_state", "mamba_d_conv"),
        )
    heads, head_dim, groups, state_dim, kernel = (config[key] for key in keys + keys_of_state)
    inner = heads * head_dim
    return Recurrent(
        "delta" if architecture in _DELTA else "mamba2",
        inner + 2 * groups * state_dim,
        kernel,
        inner,
        state_dim,
        heads,
    )
