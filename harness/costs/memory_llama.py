"""What llama.cpp allocates. It is all allocated at load, for the whole window, whatever the request."""

from harness.models.shape import Shape

STEP_TOKENS = 512
_KV_BYTES = {16: 2.0, 8: 34 / 32, 4: 18 / 32}  # of one number in f16, q8_0 and q4_0
_SAVED_CELL_BYTES = 12  # a token's position and sequence


def cache_cells(sliding_tokens: int | None, window_tokens: int, step_tokens: int) -> int:
    if sliding_tokens:
        window_tokens = min(window_tokens, sliding_tokens + step_tokens)
    return -(-window_tokens // 256) * 256


def kv_bytes(shape: Shape, window_tokens: int, step_tokens: int, kv_bits: int) -> int:
    numbers = sum(
        count * layer.cached_width * cache_cells(layer.window_tokens, window_tokens, step_tokens)
        for layer, count in shape.attention_counts
    )
    return round(numbers * _KV_BYTES[kv_bits])


def state_bytes(shape: Shape) -> int:
    return sum(count * layer.state_bytes(4) for layer, count in shape.recurrent_counts)


def snapshot_bytes(shape: Shape, tokens: int, kv_bits: int, partial: bool) -> int:
    total = float(state_bytes(shape))
    for layer, count in shape.attention_counts:
        if layer.window_tokens or not partial:
            cell_bytes = count * layer.cached_width * _KV_BYTES[kv_bits] + _SAVED_CELL_BYTES * (
                not layer.shared
            )
            total += min(tokens, layer.window_tokens or tokens) * cell_bytes
    return round(total)


def scratch_bytes(shape: Shape, window_tokens: int, step_tokens: int, metal: bool) -> int:
    """The compute buffers: flash attention's masks, and the widest moment of one step in float32."""
    step_tokens = min(step_tokens, window_tokens)
    hidden = shape.hidden_width
    experts_width = shape.active_experts * shape.expert_width
    # Gate, up and their product; the small multiples of `hidden` are read from llama.cpp's own buffers.
    widths = [3 * max(shape.feed_forward_width, experts_width) + 5 * hidden]
    widths += [experts_width + (2 * shape.active_experts + 3) * hidden]  # each expert's output, then weighted
    widths += [3 * layer.conv_width + 3 * hidden // 2 for layer, _ in shape.recurrent_counts]
    widest_bytes = 4 * step_tokens * max(widths)
    mask_cells = {}
    for layer, _ in shape.attention_counts:
        cells = mask_cells[layer.window_tokens] = cache_cells(layer.window_tokens, window_tokens, step_tokens)
        layer_bytes = 4 * step_tokens * (4 * layer.heads * layer.key_dim + 3 * hidden)
        if metal:
            # ggml-metal-ops.cpp reserves a 16-bit copy of the layer's cache, and partial results.
            layer_bytes += 2 * cells * layer.kv_heads * (layer.key_dim + layer.value_dim)
            layer_bytes += 4 * 32 * 32 * layer.heads * (layer.value_dim or layer.key_dim)
        widest_bytes = max(widest_bytes, layer_bytes)
    # Inputs are filled in the host's buffer and copied to the GPU's.
    mask_bytes = 2 * step_tokens * sum(mask_cells.values()) * (2 if metal else 1)
    return widest_bytes + mask_bytes + 2 * 4 * shape.vocabulary_tokens
