"""What a model's memory depends on: its layers and their sizes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Engine = Literal["llama", "mlx"]
MAX_LAYERS = 1024


@dataclass(frozen=True)
class Attention:
    heads: int
    kv_heads: int
    key_dim: int
    value_dim: int  # 0 for latent attention (MLA), which caches one compressed vector
    window_tokens: int | None = None  # None attends to everything
    shared: bool = False  # reads an earlier layer's cache and keeps none
    expanded_dim: int = 0  # a latent layer's key plus value for one head, as MLX rebuilds them to prefill

    @property
    def cached_width(self) -> int:
        """Numbers kept for each token."""
        return 0 if self.shared else self.kv_heads * (self.key_dim + self.value_dim)


@dataclass(frozen=True)
class Recurrent:
    kind: Literal["delta", "mamba2", "conv"]
    conv_width: int  # channels under the short convolution
    conv_kernel: int
    inner_width: int = 0  # heads x head dimension
    state_dim: int = 0
    heads: int = 0

    def state_bytes(self, conv_bytes: int) -> int:
        """The state itself is float32 on both engines; `conv_bytes` is for a number of the convolution."""
        return 4 * self.inner_width * self.state_dim + conv_bytes * (self.conv_kernel - 1) * self.conv_width


Layer = Attention | Recurrent


@dataclass(frozen=True, eq=False)
class Shape:
    architecture: str
    # The layers that attend or recur, in order. None when we do not know the architecture.
    layers: tuple[Layer, ...] | None = None
    hidden_width: int = 0
    feed_forward_width: int = 0  # of the dense or shared part
    expert_width: int = 0
    active_experts: int = 0
    vocabulary_tokens: int = 0
    activation_bytes: int = 2  # of one number as MLX computes and caches it

    @cached_property
    def layer_counts(self) -> tuple[tuple[Layer, int], ...]:
        """The few distinct layers, so that arithmetic for every request stays cheap."""
        return tuple(Counter(self.layers or ()).items())

    @cached_property
    def attention_counts(self) -> tuple[tuple[Attention, int], ...]:
        return tuple((layer, count) for layer, count in self.layer_counts if isinstance(layer, Attention))

    @cached_property
    def recurrent_counts(self) -> tuple[tuple[Recurrent, int], ...]:
        return tuple((layer, count) for layer, count in self.layer_counts if isinstance(layer, Recurrent))

    @cached_property
    def recurrent(self) -> bool:
        return bool(self.recurrent_counts)

    @cached_property
    def sliding_window_tokens(self) -> int | None:
        windows = (layer.window_tokens for layer, _ in self.attention_counts)
        return min(filter(None, windows), default=None)


def checked_shape(architecture: str, read: Callable[[], Shape]) -> Shape:
    """What `read` gives, or an unknown shape if a size is missing or is not a count."""
    try:
        shape = read()
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError):
        return Shape(architecture)
    sizes = [
        value
        for part in (shape, *(shape.layers or ()))
        for field, value in vars(part).items()
        if field not in ("architecture", "layers", "kind") and value is not None
    ]
    valid = shape.layers and all(isinstance(size, int) and 0 <= size < 2**31 for size in sizes)
    return shape if valid else Shape(architecture)
