"""Tiny models with seeded random weights, which the real engines and their servers load.

dense is Llama, with the same weights on both engines; sliding is Gemma 3; hybrid is Qwen3.5.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.models import synthetic
from harness.models.files import LocalFiles
from harness.models.synthetic import CHATML, SPECIAL_TOKENS

KINDS = ("dense", "sliding", "hybrid")
ENGINES = ("llama", "mlx")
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
class Sizes(synthetic.Sizes):
    sliding_window: int = 64
    period: int = 2  # one layer in this many attends to everything
    state_dim: int = 32
    state_heads: int = 2
    dtype: str = "float32"  # of a sliding or hybrid MLX model
    chat_template: str = CHATML
    says: tuple[str, ...] = ()  # new tokens, with which a dense model answers every prompt


def build(kind, engine, folder, **sizes):
    """Writes a model under `folder` and returns its name for open_model. Keywords are those of Sizes."""
    size = Sizes(**sizes)
    files = Path(folder) / f"tiny-{kind}-{engine}"
    config = _config(kind, size)
    synthetic.write_companions(files, config, size.chat_template, size.says)
    if kind == "dense":
        weights = synthetic.llama_tensors(size)
        if size.says:
            _script(weights, size)
        return str(synthetic.write_llama(files, engine, weights))
    if engine == "mlx":
        _write_mlx(files, config, size)
        return str(files)
    path = files.with_suffix(".gguf")
    _write_gguf(kind, files, path, config, size)
    return str(path)


def _config(kind, size):
    return (
        synthetic.llama_config(size)
        | {
            "dense": {},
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
    )


def _script(weights, size):
    """Makes each token depend on the last one alone: any other leads to the first of `says`."""
    for name, values in weights.items():
        if any(part in name for part in ("o_proj", "down_proj", "embed_tokens", "lm_head")):
            values[:] = 0
    embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
    first = min(size.vocabulary, synthetic.MAX_TRAINED_TOKENS) - len(size.says)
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
    for name, values in synthetic.random_tensors(shapes, size.seed).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
