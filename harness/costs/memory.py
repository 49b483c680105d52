"""Memory predicted from a model's shape."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The choices, made when a model is loaded, that its memory and speed depend on."""

    window_tokens: int
    kv_bits: int = 16
    prefill_step_tokens: int | None = None  # None is the engine's default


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
