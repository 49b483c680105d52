"""Memory predicted from a model's shape."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

from harness.costs import memory_llama, memory_mlx
from harness.models.packages import is_apple_silicon
from harness.models.shape import Engine, Shape

Device = Literal["cpu", "metal"]
KV_BITS = (16, 8, 4)
THIS_DEVICE: Device = "metal" if is_apple_silicon() else "cpu"


class Sized(Protocol):
    """What prediction needs of a model."""

    @property
    def engine(self) -> Engine: ...

    @property
    def shape(self) -> Shape: ...

    @property
    def weights_bytes(self) -> int | None: ...


@dataclass(frozen=True)
class Settings:
    """The choices, made when a model is loaded, that its memory and speed depend on."""

    window_tokens: int
    kv_bits: int = 16
    prefill_step_tokens: int | None = None  # None is the engine's default
    draft_tokens: int = 0  # how many guessed tokens one step of generation may check


@dataclass(frozen=True)
class Memory:
    weights_bytes: int | None
    kv_bytes: int | None
    state_bytes: int | None
    retained_bytes: int | None
    scratch_bytes: int | None

    @property
    def peak_bytes(self) -> int | None:
        parts = (self.weights_bytes, self.kv_bytes, self.state_bytes, self.retained_bytes, self.scratch_bytes)
        return None if None in parts else sum(filter(None, parts))


def step_tokens(engine: Engine, settings: Settings) -> int:
    return settings.prefill_step_tokens or (memory_llama if engine == "llama" else memory_mlx).STEP_TOKENS


def can_quantise_kv(model: Sized) -> bool:
    """llama.cpp packs blocks of 32. mlx-lm packs 64, and has no quantised sliding or latent cache."""
    layers = [layer for layer, _ in model.shape.attention_counts]
    if model.engine == "llama":
        return not any(layer.key_dim % 32 or layer.value_dim % 32 for layer in layers)
    return not any(layer.window_tokens or layer.expanded_dim or layer.key_dim % 64 for layer in layers)


def predict_memory(
    model: Sized,
    settings: Settings,
    *,
    depth_tokens: int,
    new_tokens: int,
    retained_bytes: int | None = 0,
    device: Device = THIS_DEVICE,
) -> Memory:
    """The peak while `new_tokens` are prefilled on top of `depth_tokens`."""
    shape, step, metal = model.shape, step_tokens(model.engine, settings), device == "metal"
    if shape.layers is None:
        return Memory(model.weights_bytes, None, None, retained_bytes, None)
    if model.engine == "llama":
        kv_bytes = memory_llama.kv_bytes(shape, settings.window_tokens, step, settings.kv_bits)
        scratch_bytes = memory_llama.scratch_bytes(shape, settings.window_tokens, step, metal)
        return Memory(
            model.weights_bytes, kv_bytes, memory_llama.state_bytes(shape), retained_bytes, scratch_bytes
        )
    # The last token is fed alone. Of the chunks before it, the last whole one or the rest is the largest.
    whole_chunks, rest_tokens = divmod(max(new_tokens - 1, 1), step)
    chunks = [(depth_tokens + whole_chunks * step, step)] if whole_chunks else []
    chunks += [(depth_tokens + whole_chunks * step + rest_tokens, rest_tokens)] if rest_tokens else []
    peaks = []
    for context_tokens, chunk_tokens in chunks:
        capacity = memory_mlx.capacity_tokens(depth_tokens, context_tokens - depth_tokens)
        kv_bytes = memory_mlx.kv_bytes(shape, capacity, context_tokens, chunk_tokens, settings.kv_bits)
        scratch_bytes = memory_mlx.scratch_bytes(shape, context_tokens, chunk_tokens, settings.kv_bits, metal)
        peaks.append((kv_bytes, scratch_bytes))
    # The cache may go on growing after the peak. As in a measured peak, scratch is what it leaves over.
    kv_bytes = max(kv for kv, _ in peaks)
    scratch_bytes = max(map(sum, peaks)) - kv_bytes
    return Memory(model.weights_bytes, kv_bytes, memory_mlx.state_bytes(shape), retained_bytes, scratch_bytes)


def needed_bytes(
    model: Sized, settings: Settings, *, depth_tokens: int, new_tokens: int, retained_bytes: int | None = 0
) -> int | None:
    """The peak in a window just large enough for this request. Only llama.cpp allocates more than that."""
    snug = replace(settings, window_tokens=max(1, min(settings.window_tokens, depth_tokens + new_tokens)))
    return predict_memory(
        model, snug, depth_tokens=depth_tokens, new_tokens=new_tokens, retained_bytes=retained_bytes
    ).peak_bytes


def snapshot_bytes(model: Sized, settings: Settings, tokens: int, partial: bool) -> int | None:
    """A saved copy of a sequence, or with `partial` of only its recurrent and sliding-window part."""
    if model.shape.layers is None:
        return None
    engine = memory_llama if model.engine == "llama" else memory_mlx
    return int(engine.snapshot_bytes(model.shape, tokens, settings.kv_bits, partial))
