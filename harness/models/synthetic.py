"""A tiny Llama model with seeded random weights, for trying an engine without a download."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.models.shape import Engine

SPECIAL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
MAX_TRAINED_TOKENS = 2048
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + (message['content'] or '') + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

Tensors = dict[str, NDArray[np.float32]]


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
    seed: int = 0


def llama_config(size: Sizes) -> dict[str, Any]:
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
        "model_type": "llama",
    }


def write_companions(
    folder: Path, config: dict[str, Any], chat_template: str = CHATML, added_tokens: tuple[str, ...] = ()
) -> None:
    """Everything of a model's folder but its weights."""
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|endoftext|>",
        "eos_token": "<|im_end|>",
        "chat_template": chat_template,
    }
    tokenizer = _tokenizer(min(config["vocab_size"], MAX_TRAINED_TOKENS), added_tokens)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(tokenizer, encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


@cache
def _tokenizer(vocabulary_tokens: int, added: tuple[str, ...]) -> str:
    # English that every Python comes with.
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary_tokens - len(added),
        special_tokens=list(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text[:3000] for text in topics.values()], trainer)
    tokenizer.add_tokens(list(added))
    return str(tokenizer.to_str())


def random_tensors(shapes: dict[str, tuple[int, ...]], seed: int) -> Tensors:
    """Norms are ones, and matrices keep the size of what they multiply, so that context moves the logits."""
    generator = np.random.default_rng(seed)
    return {
        f"{name}.weight": np.ones(shape, np.float32)
        if "norm" in name
        else generator.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        for name, shape in shapes.items()
    }


def llama_tensors(size: Sizes) -> Tensors:
    hidden, wide = size.hidden, size.feed_forward
    queries, keys = size.heads * size.head_dim, size.kv_heads * size.head_dim
    layer: dict[str, tuple[int, ...]] = {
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
    return random_tensors(shapes, size.seed)


def write_llama(folder: Path, engine: Engine, tensors: Tensors) -> Path:
    """Adds the weights to their companions. Returns what the engine loads: the folder or a GGUF beside it."""
    from safetensors.numpy import save_file

    save_file(tensors, folder / "model.safetensors", metadata={"format": "mlx" if engine == "mlx" else "pt"})
    if engine == "mlx":
        return folder
    from harness.models.to_gguf import write_gguf

    write_gguf(folder, folder.with_suffix(".gguf"))
    return folder.with_suffix(".gguf")
