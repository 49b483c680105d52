"""The `fit` command."""

import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from harness.units import format_bytes, parse_bytes, parse_tokens, printable

if TYPE_CHECKING:
    from harness.costs.fit import Fit, Option

_ENGINES = {"llama": "llama.cpp", "mlx": "MLX"}
_DEVICES = {"cpu": "CPU", "metal": "Metal"}


def fit(
    model: Annotated[str, typer.Argument(help="A model's name, or a bare config.json.")],
    window: Annotated[str | None, typer.Option(help="Tokens, like 32k. Default: the model's own.")] = None,
    budget: Annotated[str | None, typer.Option(help="Memory, like 24GiB. Default: this machine's.")] = None,
    engine: Annotated[
        Literal["llama", "mlx"] | None,
        typer.Option(case_sensitive=False, help="Where the name leaves it open. Default: this machine's."),
    ] = None,
    device: Annotated[
        Literal["cpu", "metal"] | None,
        typer.Option(case_sensitive=False, help="Default: this machine's; Metal for a config.json on MLX."),
    ] = None,
    kv_bits: Annotated[int, typer.Option(help="16, 8 or 4.")] = 16,
    prefill_step: Annotated[str | None, typer.Option(help="Tokens. Default: the engine's.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Predict whether a model fits in memory, without downloading its weights."""
    from harness.costs.fit import fit_model
    from harness.engines.budget import Budget, memory_budget
    from harness.models.names import find_source

    given = None if budget is None else Budget(parse_bytes(budget), "--budget")
    window_tokens = None if window is None else parse_tokens(window)
    step_tokens = None if prefill_step is None else parse_tokens(prefill_step)
    source = find_source(model, engine)
    limit = given or memory_budget(source.engine)
    result = fit_model(
        source,
        limit.bytes,
        window_tokens=window_tokens,
        kv_bits=kv_bits,
        prefill_step_tokens=step_tokens,
        device=device,
    )
    if as_json:
        print(json.dumps(result.as_json(limit.source), indent=2))
    else:
        _show(result, limit.source)


def _size(size_bytes: int | None) -> str:
    return "unknown" if size_bytes is None else format_bytes(size_bytes)


def _count(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def _where(option: "Option") -> str:
    return f"{_ENGINES[option.engine]} on {_DEVICES[option.device]}"


def _change(asked: "Option", option: "Option") -> str:
    if option.engine != asked.engine:
        return _where(option)
    if option.kv_bits != asked.kv_bits:
        return f"--kv-bits {option.kv_bits}"
    return f"--prefill-step {option.prefill_step_tokens}"


def _show(result: "Fit", budget_source: str) -> None:
    from rich.console import Console
    from rich.table import Table

    console, asked = Console(markup=False, emoji=False, highlight=False), result.asked
    verdict = {True: "fits in", False: "does not fit in", None: "may or may not fit in"}[asked.fits]
    console.print(
        f"{printable(result.model)} at {result.window_tokens:,} tokens {verdict} "
        f"{format_bytes(result.budget_bytes)} ({budget_source}).\nPredicted for {_where(asked)}, "
        f"kv_bits {asked.kv_bits}, prefill step {asked.prefill_step_tokens:,}.\n",
        soft_wrap=True,
    )
    parts = Table(box=None, show_header=False, pad_edge=False)
    parts.add_column()
    parts.add_column(justify="right")
    parts.add_row("Weights", _size(asked.weights_bytes))
    parts.add_row("KV cache", _size(asked.kv_bytes), f"{_count(asked.kv_bytes_per_token)} bytes a token")
    parts.add_row("Recurrent state", _size(asked.state_bytes))
    parts.add_row("Prefill scratch", _size(asked.scratch_bytes))
    parts.add_row("Peak", _size(asked.peak_bytes))
    parts.add_row("Headroom", _size(asked.headroom_bytes))
    parts.add_row(
        "Largest window", _count(asked.max_window), f"the model's own: {_count(result.model_window_tokens)}"
    )
    parts.add_row(
        "Cached conversations",
        _count(asked.cached_conversations),
        f"{_size(asked.conversation_bytes)} each, when full",
    )
    console.print(parts)
    if result.alternatives:
        options = Table("With", box=None, pad_edge=False)
        for heading in ("KV cache", "Scratch", "Headroom", "Largest window"):
            options.add_column(heading, justify="right")
        for option in result.alternatives:
            sizes = map(_size, (option.kv_bytes, option.scratch_bytes, option.headroom_bytes))
            options.add_row(_change(asked, option), *sizes, _count(option.max_window))
        console.print()
        console.print(options)
    if result.notes:
        console.print("\n" + "\n".join(map(printable, result.notes)), soft_wrap=True)
