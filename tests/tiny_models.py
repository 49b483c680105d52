"""Tiny models with seeded random weights, which the real engines and their servers load.

dense is Llama, with the same weights on both engines; sliding is Gemma 3; hybrid is Qwen3.5.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from harness.models.files import LocalFiles

KINDS = ("dense", "sliding", "hybrid")
ENGINES = ("llama", "mlx")
SPECIAL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + (message['content'] or '') + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
# Keeps tools, calls and results in a syntax that every server parses. Tools come before the system text.
TOOL_CHATML = """\
{%- if tools %}{{ '<|im_start|>system\\n<tools>\\n' }}
{%- for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{% endfor %}{{ '</tools><|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
{%- for each in message.tool_calls or [] %}{% set tool_call = each.function %}
{{- '<tool_call>\\n{"name": "' + tool_call.name + '", "arguments": ' }}
{{- tool_call.arguments | tojson }}{{ '}\\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    hidden: int = 64
    feed_forward: int = 128
    heads: int = 2
    kv_heads: int = 1
    head_dim: int = 64  # the least that both engines can quantise in the KV cache
    vocabulary: int = 2048
    window: int = 8192
    sliding_window: int = 64
    period: int = 2  # one layer in this many attends to everything
    state_dim: int = 32
    state_heads: int = 2
    dtype: str = "float32"  # of a sliding or hybrid MLX model
    seed: int = 0
    chat_template: str = CHATML
    says: tuple[str, ...] = ()  # new tokens, with which a dense model answers every prompt


def build(kind, engine, folder, **sizes):
    """Writes a model under `folder` and returns its name for open_model. Keywords are those of Sizes."""
    size = Sizes(**sizes)
    files = Path(folder) / f"tiny-{kind}-{engine}"
    files.mkdir(parents=True, exist_ok=True)
    config = _config(kind, size)
    (files / "config.json").write_text(json.dumps(config))
    (files / "tokenizer.json").write_text(_tokenizer(min(size.vocabulary, 2048), size.says))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|endoftext|>",
        "eos_token": "<|im_end|>",
        "chat_template": size.chat_template,
    }
    (files / "tokenizer_config.json").write_text(json.dumps(settings))
    if kind == "dense":
        _write_llama_safetensors(files, size, "mlx" if engine == "mlx" else "pt")
    if engine == "mlx":
        if kind != "dense":
            _write_mlx(files, config, size)
        return str(files)
    path = files.with_suffix(".gguf")
    if kind == "dense":
        from harness.models.to_gguf import write_gguf

        write_gguf(files, path)
    else:
        _write_gguf(kind, files, path, config, size)
    return str(path)


@cache
def _tokenizer(vocabulary, added=()):
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary - len(added),
        special_tokens=list(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text[:3000] for text in topics.values()], trainer)
    tokenizer.add_tokens(list(added))
    return tokenizer.to_str()


def _config(kind, size):
    return {
        "num_hidden_layers": size.layers,
        "hidden_size": size.hidden,
        "intermediate_size": size.feed_forward,
        "num_attention_heads": size.heads,
        "num_key_value_heads": size.kv_heads,
        "head_dim": size.head_dim,
        "vocab_size": size.vocabulary,
        "max_position_embeddings": size.window,
        "rms_norm_eps": 1e-6,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "eos_token_id": SPECIAL_TOKENS.index("<|im_end|>"),
    } | {
        "dense": {"model_type": "llama"},
        "sliding": {
            "model_type": "gemma3_text",
            "sliding_window": size.sliding_window,
            "sliding_window_pattern": size.period,
            "query_pre_attn_scalar": size.head_dim,
        },
        "hybrid": {
            "model_type": "qwen3_5",
            "full_attention_interval": size.period,
            "linear_num_key_heads": size.state_heads // 2,
            "linear_num_value_heads": size.state_heads,
            "linear_key_head_dim": size.state_dim,
            "linear_value_head_dim": size.state_dim,
            "linear_conv_kernel_dim": 4,
        },
    }[kind]


def _random(shapes, seed):
    """Norms are ones, and matrices keep the size of what they multiply, so that context moves the logits."""
    generator = np.random.default_rng(seed)
    return {
        name: np.ones(shape, np.float32)
        if "norm" in name
        else generator.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        for name, shape in shapes.items()
    }


def _write_llama_safetensors(files, size, saved_by):
    from safetensors.numpy import save_file

    hidden, wide = size.hidden, size.feed_forward
    queries, keys = size.heads * size.head_dim, size.kv_heads * size.head_dim
    layer = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.gate_proj": (wide, hidden),
        "mlp.up_proj": (wide, hidden),
        "mlp.down_proj": (hidden, wide),
    }
    shapes = {f"model.layers.{i}.{name}": shape for i in range(size.layers) for name, shape in layer.items()}
    shapes |= dict.fromkeys(("model.embed_tokens", "lm_head"), (size.vocabulary, hidden))
    shapes["model.norm"] = (hidden,)
    weights = {f"{name}.weight": values for name, values in _random(shapes, size.seed).items()}
    if size.says:
        _script(weights, size)
    save_file(weights, files / "model.safetensors", metadata={"format": saved_by})


def _script(weights, size):
    """Makes each token depend on the last one alone: any other leads to the first of `says`."""
    for name, values in weights.items():
        if any(part in name for part in ("o_proj", "down_proj", "embed_tokens", "lm_head")):
            values[:] = 0
    embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
    first = min(size.vocabulary, 2048) - len(size.says)
    embedding[:first, 0] = 1
    for place in range(len(size.says)):
        head[first + place, place] = embedding[first + place, place + 1] = 4
    head[SPECIAL_TOKENS.index("<|im_end|>"), len(size.says)] = 4


def _write_mlx(files, config, size):
    from importlib import import_module

    import mlx.core as mx
    from mlx.utils import tree_flatten

    module = import_module(f"mlx_lm.models.{config['model_type']}")
    mx.random.seed(size.seed)
    model = module.Model(module.ModelArgs.from_dict(config))
    weights = {
        # A slow decay lets early tokens reach the recurrent state at the end of a prompt.
        name: mx.full(values.shape, -5.0)
        if name.endswith("A_log")
        else values.astype(getattr(mx, size.dtype))
        for name, values in tree_flatten(model.parameters())
    }
    mx.save_safetensors(str(files / "model.safetensors"), weights, metadata={"format": "mlx"})


def _gguf_layer(kind, recurrent, size):
    hidden, wide, dim = size.hidden, size.feed_forward, size.head_dim
    shapes = {"attn_norm": (hidden,), "post_attention_norm": (hidden,)}
    shapes |= {"ffn_gate": (wide, hidden), "ffn_up": (wide, hidden), "ffn_down": (hidden, wide)}
    if kind == "sliding":
        shapes |= {"ffn_norm": (hidden,), "post_ffw_norm": (hidden,)}
    if recurrent:
        inner = size.state_heads * size.state_dim
        shapes |= {"attn_qkv": (2 * inner, hidden), "attn_gate": (inner, hidden), "ssm_out": (hidden, inner)}
        shapes |= {"ssm_conv1d": (2 * inner, 4), "ssm_norm": (size.state_dim,)}
        return shapes | dict.fromkeys(("ssm_alpha", "ssm_beta"), (size.state_heads, hidden))
    gates = 2 if kind == "hybrid" else 1
    shapes |= {"attn_q": (gates * size.heads * dim, hidden), "attn_output": (hidden, size.heads * dim)}
    shapes |= dict.fromkeys(("attn_k", "attn_v"), (size.kv_heads * dim, hidden))
    return shapes | dict.fromkeys(("attn_q_norm", "attn_k_norm"), (dim,))


def _write_gguf(kind, files, path, config, size):
    import gguf

    from harness.models.to_gguf import write_shape, write_vocabulary

    architecture = "gemma3" if kind == "sliding" else "qwen35"
    writer = gguf.GGUFWriter(path, architecture)
    write_shape(writer, config)
    write_vocabulary(writer, LocalFiles.of(files), config)
    if kind == "sliding":
        writer.add_sliding_window(size.sliding_window)
        writer.add_sliding_window_pattern(size.period)
    else:
        writer.add_rope_dimension_sections([size.head_dim // 4, size.head_dim // 8, size.head_dim // 8, 0])
        writer.add_uint32(f"{architecture}.full_attention_interval", size.period)
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(size.state_heads * size.state_dim)
        writer.add_ssm_state_size(size.state_dim)
        writer.add_ssm_time_step_rank(size.state_heads)
        writer.add_ssm_group_count(size.state_heads // 2)
    shapes = dict.fromkeys(("token_embd", "output"), (size.vocabulary, size.hidden))
    shapes["output_norm"] = (size.hidden,)
    for index in range(size.layers):
        recurrent = kind == "hybrid" and (index + 1) % size.period
        shapes |= {f"blk.{index}.{name}": shape for name, shape in _gguf_layer(kind, recurrent, size).items()}
        if recurrent:
            writer.add_tensor(f"blk.{index}.ssm_a", np.full(size.state_heads, -0.01, np.float32))
            writer.add_tensor(f"blk.{index}.ssm_dt.bias", np.zeros(size.state_heads, np.float32))
    for name, values in _random(shapes, size.seed).items():
        writer.add_tensor(f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
