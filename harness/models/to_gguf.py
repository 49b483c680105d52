"""Safetensors of the Llama architecture to GGUF, without PyTorch."""

import json
import math
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from harness.errors import UserError
from harness.models.files import Files, LocalFiles, read_json
from harness.models.quants import GGUF_FLOATS, text_tensors
from harness.models.resolve import json_vocabulary
from harness.models.safetensors_header import Tensor, read_safetensors_header

_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp knows a pre-tokenizer by name, and a server given the wrong one would count other tokens.
_PRE_TOKENIZERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_LLAMA3_SPLIT, "ByteLevel"): "llama-bpe",
    (_LLAMA3_SPLIT.replace("{1,3}", ""), "ByteLevel"): "qwen2",
}


def _rope(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    rope = {"rope_theta": config.get("rope_theta", 10000.0)}
    rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
    return rope.get("rope_type", rope.get("type", "default")), rope


def _pre_tokenizer(definition: dict[str, Any]) -> str | None:
    whole = definition.get("pre_tokenizer") or {}
    steps = whole.get("pretokenizers", [whole])
    return _PRE_TOKENIZERS.get(
        tuple(step.get("pattern", {}).get("Regex", step.get("type")) for step in steps)
    )


def obstacle(files: Files, config: dict[str, Any]) -> str | None:
    """What keeps us from converting this model, told without its weights."""
    if config.get("model_type") != "llama" or config.get("hidden_act", "silu") != "silu":
        return f"its architecture is {config.get('model_type')!r}, and we convert only Llama"
    if (kind := _rope(config)[0]) not in ("default", "linear", "llama3"):
        return f"it uses {kind!r} RoPE scaling"
    if "sliding_attention" in (config.get("layer_types") or ()):
        return "it has sliding-window layers"
    definition = read_json(files, "tokenizer.json")
    if definition["model"].get("type") != "BPE" or not _pre_tokenizer(definition):
        return "its tokenizer is not a byte-level BPE that we know"
    return None


def write_vocabulary(writer: gguf.GGUFWriter, files: Files, config: dict[str, Any]) -> None:
    definition, vocabulary = read_json(files, "tokenizer.json"), json_vocabulary(files, config)
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in definition["model"]["vocab"].items()}
    for token in definition["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        entries[token["id"]] = (token["content"], kind)
    rows = [entries.get(i, (f"[PAD{i}]", gguf.TokenType.UNUSED)) for i in range(config["vocab_size"])]
    texts = [text for text, _ in rows]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(str(_pre_tokenizer(definition)))
    writer.add_token_list(texts)
    writer.add_token_types([kind for _, kind in rows])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in definition["model"]["merges"]])
    if vocabulary.bos_token in texts:
        writer.add_bos_token_id(texts.index(vocabulary.bos_token))
    if vocabulary.eos_token in texts:
        writer.add_eos_token_id(texts.index(vocabulary.eos_token))
    writer.add_add_bos_token("SpecialToken" in json.dumps(definition.get("post_processor")))
    if vocabulary.chat_template:
        writer.add_chat_template(vocabulary.chat_template)


def write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> NDArray[np.float32] | None:
    """Returns Llama 3's RoPE factors, which llama.cpp takes as a tensor."""
    heads = config["num_attention_heads"]
    dim = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(dim)
    writer.add_value_length(dim)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_rope_dimension_count(dim)
    kind, rope = _rope(config)
    writer.add_rope_freq_base(rope["rope_theta"])
    if kind == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    if kind != "llama3":
        return None
    wavelengths = 2 * math.pi * rope["rope_theta"] ** (np.arange(0, dim, 2) / dim)
    low, high = rope.get("low_freq_factor", 1.0), rope.get("high_freq_factor", 4.0)
    kept = np.clip(
        (rope.get("original_max_position_embeddings", 8192) / wavelengths - low) / (high - low), 0, 1
    )
    return np.asarray(1 / ((1 - kept) / rope["factor"] + kept), dtype=np.float32)


def _values(path: Path, tensor: Tensor, config: dict[str, Any]) -> NDArray[Any]:
    values = np.fromfile(path, _DTYPES[tensor.dtype], math.prod(tensor.shape), offset=tensor.start)
    values = values.reshape(tensor.shape)
    if ".q_proj." in tensor.name or ".k_proj." in tensor.name:
        # transformers rotates a head's two halves against each other; llama.cpp rotates neighbours.
        heads = config["num_attention_heads"]
        heads = config.get("num_key_value_heads") or heads if ".k_proj." in tensor.name else heads
        values = values.reshape(heads, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
    if len(tensor.shape) > 1:
        return values
    return (values.astype("<u4") << 16).view("<f4") if tensor.dtype == "BF16" else values.astype("<f4")


def write_gguf(folder: Path, path: Path) -> None:
    """Keeps the weights' precision, and holds one tensor in memory at a time."""
    files = LocalFiles.of(folder)
    config = read_json(files, "config.json")
    writer = gguf.GGUFWriter(path, "llama")
    rope_factors = write_shape(writer, config)
    write_vocabulary(writer, files, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [
        (shard, tensor)
        for shard in sorted(folder.glob("model*.safetensors"))
        for tensor in text_tensors(
            read_safetensors_header(files, shard.name).tensors, bool(config.get("tie_word_embeddings"))
        )
        if not tensor.name.endswith("inv_freq")
    ]
    for _, tensor in tensors:
        name = names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
        if name is None or tensor.dtype not in _DTYPES:
            raise UserError(f"{tensor.name} ({tensor.dtype}) is not a Llama tensor")
        kind = tensor.dtype if len(tensor.shape) > 1 else "F32"
        dtype = np.dtype(_DTYPES[kind])
        size_bytes = math.prod(tensor.shape) * dtype.itemsize
        writer.add_tensor_info(name, tensor.shape, dtype, size_bytes, gguf.GGMLQuantizationType[kind])
    if rope_factors is not None:
        writer.add_tensor_info(
            "rope_freqs.weight", rope_factors.shape, rope_factors.dtype, rope_factors.nbytes
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for shard, tensor in tensors:
        writer.write_tensor_data(_values(shard, tensor, config))
    if rope_factors is not None:
        writer.write_tensor_data(rope_factors)
    writer.close()


def convert(folder: Path, quant: str, destination: Path) -> None:
    import llama_cpp

    unquantised = destination / "unquantised.gguf"
    write_gguf(folder, unquantised)
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = gguf.LlamaFileType["ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"].value
    parameters.pure = quant in GGUF_FLOATS
    paths = os.fsencode(unquantised), os.fsencode(destination / "model.gguf")
    if llama_cpp.llama_model_quantize(*paths, parameters):
        raise SystemExit(1)  # llama.cpp has logged why
    unquantised.unlink()
