"""Whether a model fits a memory budget at a window, and what would make more room."""

from bisect import bisect_right
from dataclasses import asdict, dataclass, replace
from functools import partial

from harness.costs.memory import (
    KV_BITS,
    THIS_DEVICE,
    Device,
    Memory,
    Settings,
    can_quantise_kv,
    predict_memory,
    snapshot_bytes,
    step_tokens,
)
from harness.errors import UserError
from harness.models.shape import Engine
from harness.models.source import SafetensorsSource, Source

MAX_WINDOW_TOKENS = 2**24
_WINDOW_STEP_TOKENS = 256  # both engines size their caches in these


@dataclass(frozen=True)
class Option:
    """One way to run the model with its window full. All of it is predicted, and unknown is None."""

    engine: Engine
    device: Device
    kv_bits: int
    prefill_step_tokens: int
    weights_bytes: int | None
    kv_bytes: int | None
    kv_bytes_per_token: int | None  # of the layers whose cache keeps growing
    state_bytes: int | None
    scratch_bytes: int | None
    peak_bytes: int | None
    headroom_bytes: int | None
    fits: bool | None
    max_window: int | None  # never beyond the model's own
    conversation_bytes: int | None  # a cached conversation that fills the window
    cached_conversations: int | None  # how many of those fit beside the live one


@dataclass(frozen=True)
class Fit:
    model: str
    architecture: str
    window_tokens: int
    model_window_tokens: int | None
    budget_bytes: int
    asked: Option
    alternatives: tuple[Option, ...]
    notes: tuple[str, ...]

    def as_json(self, budget_source: str) -> dict[str, object]:
        fields = asdict(self)
        asked = fields.pop("asked")
        return {"memory": "derived", "budget_source": budget_source, **asked, **fields}


def fit_model(
    source: Source,
    budget_bytes: int,
    *,
    window_tokens: int | None = None,
    kv_bits: int = 16,
    prefill_step_tokens: int | None = None,
    device: Device | None = None,
) -> Fit:
    window_tokens = source.window_tokens if window_tokens is None else window_tokens
    if window_tokens is None:
        raise UserError(f"{source.name} states no window as a whole number. Give one with --window.")
    settings = Settings(window_tokens, kv_bits, prefill_step_tokens)
    _check(source, settings)
    device = device or _default_device(source)
    step = step_tokens(source.engine, settings)
    changes = [
        replace(settings, kv_bits=bits) for bits in KV_BITS if bits < kv_bits and can_quantise_kv(source)
    ]
    changes += [
        replace(settings, prefill_step_tokens=less) for less in (step // 4, step // 16) if less >= 128
    ]
    alternatives = [_option(source, changed, budget_bytes, device) for changed in changes]
    if isinstance(source, SafetensorsSource) and not source.weight_names:
        # A config.json belongs to neither engine.
        other = replace(source, engine="mlx" if source.engine == "llama" else "llama", quant=None)
        alternatives.append(_option(other, Settings(window_tokens), budget_bytes, _default_device(other)))
    return Fit(
        source.name,
        source.shape.architecture,
        window_tokens,
        source.window_tokens,
        budget_bytes,
        _option(source, settings, budget_bytes, device),
        tuple(alternatives) if source.shape.layers else (),
        _notes(source, window_tokens, device),
    )


def _default_device(source: Source) -> Device:
    """This machine's. But a config.json will not run here, and who asks about it on MLX means a Mac."""
    return "metal" if source.engine == "mlx" and not source.weight_names else THIS_DEVICE


def _check(source: Source, settings: Settings) -> None:
    for option, tokens in (
        ("window", settings.window_tokens),
        ("prefill step", settings.prefill_step_tokens),
    ):
        if tokens is not None and not 0 < tokens <= MAX_WINDOW_TOKENS:
            raise UserError(f"A {option} cannot be {tokens:,} tokens. Give from 1 to {MAX_WINDOW_TOKENS:,}.")
    if settings.kv_bits not in KV_BITS:
        raise UserError(f"A KV cache cannot have {settings.kv_bits} bits. Use 16, 8 or 4.")
    if settings.kv_bits != 16 and not can_quantise_kv(source):
        raise UserError(f"This engine cannot quantise the KV cache of {source.name}. Leave out --kv-bits.")


def _full_window(source: Source, settings: Settings, device: Device, window_tokens: int) -> Memory:
    """The worst request: a whole prefill step that ends at the window."""
    new_tokens = min(window_tokens, step_tokens(source.engine, settings))
    return predict_memory(
        source,
        replace(settings, window_tokens=window_tokens),
        depth_tokens=window_tokens - new_tokens,
        new_tokens=new_tokens,
        device=device,
    )


def _option(source: Source, settings: Settings, budget_bytes: int, device: Device) -> Option:
    memory_at = partial(_full_window, source, settings, device)
    memory = memory_at(settings.window_tokens)
    conversation_bytes = snapshot_bytes(source, settings, settings.window_tokens, partial=False)
    headroom_bytes = max_window = conversations = None
    # The parts that we do know may already be too much.
    fits = False if sum(filter(None, vars(memory).values())) > budget_bytes else None
    if memory.peak_bytes is not None:
        headroom_bytes = budget_bytes - memory.peak_bytes
        fits = headroom_bytes >= 0
        conversations = max(0, headroom_bytes) // conversation_bytes if conversation_bytes else None
        limit = min(source.window_tokens or MAX_WINDOW_TOKENS, MAX_WINDOW_TOKENS)
        windows = [0, *range(_WINDOW_STEP_TOKENS, limit, _WINDOW_STEP_TOKENS), limit]
        fitting = bisect_right(windows, budget_bytes, lo=1, key=lambda size: memory_at(size).peak_bytes or 0)
        max_window = windows[fitting - 1]
    # Far past any sliding window, only the growing layers differ.
    far, further = (memory_at(size * MAX_WINDOW_TOKENS).kv_bytes for size in (2, 3))
    return Option(
        engine=source.engine,
        device=device,
        kv_bits=settings.kv_bits,
        prefill_step_tokens=step_tokens(source.engine, settings),
        weights_bytes=memory.weights_bytes,
        kv_bytes=memory.kv_bytes,
        kv_bytes_per_token=None
        if far is None or further is None
        else round((further - far) / MAX_WINDOW_TOKENS),
        state_bytes=memory.state_bytes,
        scratch_bytes=memory.scratch_bytes,
        peak_bytes=memory.peak_bytes,
        headroom_bytes=headroom_bytes,
        fits=fits,
        max_window=max_window,
        conversation_bytes=conversation_bytes,
        cached_conversations=conversations,
    )


def _notes(source: Source, window_tokens: int, device: Device) -> tuple[str, ...]:
    notes = []
    if source.window_tokens and window_tokens > source.window_tokens:
        notes.append(
            f"The window is beyond the model's own {source.window_tokens:,}, so a run would refuse it."
        )
    if source.shape.layers is None:
        notes.append(
            f"We cannot tell the cache of this {source.shape.architecture!r} model from its settings."
        )
    if source.weights_bytes is None:
        notes.append(
            "The size of the weights is unknown. Name the model's repository, folder or GGUF for it."
        )
    elif isinstance(source, SafetensorsSource) and source.quant:
        notes.append(f"The size of the weights is an estimate for their conversion to {source.quant}.")
    if device == "metal":
        notes.append(
            "Scratch on Metal is worked out from the engine's source, and has not been checked on a Mac."
        )
    return tuple(notes)
