"""What mlx-lm allocates. Its cache grows with the conversation, and its scratch with each chunk."""

from harness.models.quants import mlx_quantised_bytes
from harness.models.shape import Attention, Recurrent, Shape

STEP_TOKENS = 2048
_GROWTH_TOKENS = 256
_FUSED_HEAD_DIMS = (64, 80, 128)  # Metal's prefill kernel; other sizes build the whole score tensor
_SSM_BLOCK_TOKENS = 256


def _rounded(tokens: int) -> int:
    return -(-tokens // _GROWTH_TOKENS) * _GROWTH_TOKENS


def capacity_tokens(depth_tokens: int, new_tokens: int) -> int:
    """The true figure depends on how the conversation was fed, by less than one step of growth."""
    if depth_tokens + new_tokens <= _rounded(depth_tokens):
        return _rounded(depth_tokens)
    return depth_tokens + _rounded(new_tokens)


def _number_bytes(shape: Shape, kv_bits: int) -> float:
    return shape.activation_bytes if kv_bits == 16 else mlx_quantised_bytes(kv_bits, shape.activation_bytes)


def _seen_tokens(layer: Attention, context_tokens: int, chunk_tokens: int) -> int:
    return (
        min(context_tokens, layer.window_tokens + chunk_tokens - 1) if layer.window_tokens else context_tokens
    )


def kv_bytes(shape: Shape, capacity: int, context_tokens: int, chunk_tokens: int, kv_bits: int) -> int:
    numbers = sum(
        count
        * layer.cached_width
        * (_seen_tokens(layer, context_tokens, chunk_tokens) if layer.window_tokens else capacity)
        for layer, count in shape.attention_counts
    )
    return round(numbers * _number_bytes(shape, kv_bits))


def state_bytes(shape: Shape) -> int:
    return sum(count * layer.state_bytes(shape.activation_bytes) for layer, count in shape.recurrent_counts)


def snapshot_bytes(shape: Shape, tokens: int, kv_bits: int, partial: bool) -> int:
    return state_bytes(shape) + kv_bytes(shape, 0 if partial else _rounded(tokens), tokens, 1, kv_bits)


def scratch_bytes(shape: Shape, context_tokens: int, chunk_tokens: int, kv_bits: int, metal: bool) -> int:
    """The most held beside the caches while one chunk, ending at `context_tokens`, is prefilled.

    MLX allocates ahead of the device, so more than one layer's activations are alive at once. The multiples
    here are fitted to its peak counter on the CPU; the score tensor follows from the source.
    """
    number_bytes = shape.activation_bytes
    experts_width = shape.active_experts * (shape.expert_width + shape.hidden_width // 2)
    conv_width = max((layer.conv_width for layer, _ in shape.recurrent_counts), default=0)
    around_width = 4.5 * shape.hidden_width + 3 * (shape.feed_forward_width + experts_width) + 9 * conv_width
    peaks = [
        _recurrent_bytes(layer, chunk_tokens, number_bytes, metal) for layer, _ in shape.recurrent_counts
    ]
    copied_bytes = 0.0
    for layer, count in shape.attention_counts:
        seen_tokens = _seen_tokens(layer, context_tokens, chunk_tokens)
        # A sliding cache is rebuilt for every chunk, and a full one whenever it grows.
        copies = 1 if layer.window_tokens else 0.25
        copied_bytes += copies * seen_tokens * layer.cached_width * _number_bytes(shape, kv_bits)
        # Prefill evaluates only the caches, so the last layer never attends.
        if count > 1 or not shape.layers or layer != shape.layers[-1]:
            query_width = layer.heads * (layer.expanded_dim or layer.key_dim)
            width = around_width + 4 * query_width + layer.kv_heads * layer.key_dim
            peaks.append(
                chunk_tokens * width * number_bytes
                + seen_tokens * _bytes_per_key(shape, layer, chunk_tokens, metal, kv_bits != 16)
            )
    return round(max(peaks, default=0) + copied_bytes + 2 * number_bytes * shape.vocabulary_tokens)


def _bytes_per_key(shape: Shape, layer: Attention, chunk_tokens: int, metal: bool, quantised: bool) -> int:
    number_bytes = shape.activation_bytes
    scores_bytes, mask_bytes = layer.heads * chunk_tokens * number_bytes, 2 * chunk_tokens
    if layer.expanded_dim:
        # The positional scores are always built, and then passed to attention as its mask.
        fused = metal and layer.expanded_dim == 2 * 128
        return (
            scores_bytes * (1 if fused else 2) + mask_bytes + layer.heads * layer.expanded_dim * number_bytes
        )
    if metal and not quantised and layer.key_dim == layer.value_dim and layer.key_dim in _FUSED_HEAD_DIMS:
        return mask_bytes if layer.window_tokens else 0
    # Attention sinks are joined on to the scores, which copies them.
    return scores_bytes * (2 if shape.architecture == "gpt_oss" else 1) + mask_bytes


def _recurrent_bytes(layer: Recurrent, chunk_tokens: int, number_bytes: int, metal: bool) -> float:
    state = layer.state_bytes(0)
    total = 5.5 * chunk_tokens * layer.conv_width * number_bytes + 8 * state
    if layer.kind == "delta" and not metal:
        return total + chunk_tokens * state  # without Metal's kernel, every token's state is kept
    if layer.kind == "mamba2":
        return total + 3 * 4 * layer.heads * chunk_tokens * min(chunk_tokens, _SSM_BLOCK_TOKENS)
    return total
