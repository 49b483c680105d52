"""Checks of one engine: its version, its import, and a model run in the worker that measurements use."""

import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import numpy as np

from harness.costs.fit import fit_model
from harness.costs.memory import Settings
from harness.doctor.check import Check, anonymous
from harness.doctor.clock import FEED_TOKENS, check_clock
from harness.engines.budget import Budget
from harness.engines.devices import Gpu, Placement
from harness.engines.process import Process, one_line
from harness.engines.worker import EngineStopped, Refused, Worker
from harness.errors import UserError
from harness.models import Model, Weights, fetch_weights, open_model, synthetic
from harness.models.packages import (
    PACKAGE_NAMES,
    install_command,
    is_apple_silicon,
    is_installed,
    requirements,
)
from harness.models.shape import Engine
from harness.units import format_bytes

# Our interpreter's path would give away the user's folders.
_WHERE = "in preamble-bench's environment"
SETTINGS = Settings(window_tokens=max(FEED_TOKENS))
# Large enough that a GPU's work outlasts the cost of handing it over.
TINY = synthetic.Sizes(layers=4, hidden=256, feed_forward=1024, heads=4, kv_heads=2, vocabulary=512)


def check_engine(engine: Engine, budget: Budget, model_name: str | None, needed: bool) -> Iterator[Check]:
    if not is_installed(engine):
        remedy = f"To add it, run {_WHERE}: {install_command(engine, 'python')}"
        found = "not installed" if needed else "not installed, and optional here"
        yield Check("version", "problem" if needed else "note", found, remedy)
        return
    yield _check_version(engine)
    try:
        backends, gpus = _import_in_child(engine)
    except EngineStopped as stopped:
        yield Check("import", "problem", anonymous(stopped.detail).rstrip("."), _reinstall(engine))
        return
    yield Check("import", "ok", f"built for {', '.join(backends)}")
    yield _check_gpus(engine, gpus)
    try:
        with tempfile.TemporaryDirectory(prefix="preamble-bench-") as folder:
            model, weights = _tiny(engine, Path(folder)) if model_name is None else _named(model_name, budget)
            with Worker(model, weights, SETTINGS, budget.usable_bytes) as worker:
                yield from _check_running(worker, model, bool(gpus))
    except (EngineStopped, Refused, OSError) as error:
        remedy = "If memory or disk space ran out, free some. Otherwise report this as a bug."
        yield Check("model", "problem", anonymous(str(error)).rstrip("."), remedy)
    except UserError as error:
        yield Check.of_error("model", error)


def _check_version(engine: Engine) -> Check:
    package = PACKAGE_NAMES[engine]
    bounds = next(each.specifier for each in requirements(engine) if each.name == package)
    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        return Check("version", "problem", "unknown, since pip did not install it", _reinstall(engine))
    if bounds.contains(version, prereleases=True):
        return Check("version", "ok", version)
    remedy = f"Run {_WHERE}: {install_command(engine, 'python')}"
    return Check("version", "problem", f"{version}, but we need {bounds}", remedy)


def _import_in_child(engine: Engine) -> tuple[list[str], list[Gpu]]:
    """Before this process imports the engine, as reading a GGUF's vocabulary does."""
    process = Process(None)
    try:
        for call in (("prepare", engine, None), ("devices", engine)):
            kind, value = process.call(*call)
            if kind != "ok":
                raise process.stop("crashed", one_line(value))
    finally:
        process.stop("crashed", "The worker was closed.")
    backends, gpus = value
    return backends, gpus


def _reinstall(engine: Engine) -> str:
    package = PACKAGE_NAMES[engine]
    build = "CMAKE_ARGS=-DGGML_METAL=on " if engine == "llama" and is_apple_silicon() else ""
    return (
        f"Install it afresh, {_WHERE}: python -m pip uninstall -y {package}{' mlx' * (engine == 'mlx')} && "
        f"{build}{install_command(engine, 'python')} --no-cache-dir"
    )


def _check_gpus(engine: Engine, gpus: list[Gpu]) -> Check:
    found = ", ".join(f"{gpu.name} with {format_bytes(gpu.memory_bytes)}" for gpu in gpus)
    if "Paravirtual" in found:
        return Check("gpu", "note", f"{found}, a virtual machine's, whose times say nothing of a real Mac")
    if gpus:
        return Check("gpu", "ok", found)
    if is_apple_silicon():
        return Check("gpu", "problem", "none on Apple Silicon, so this build lacks Metal", _reinstall(engine))
    return Check("gpu", "note", "none that this build can use, so models run on the CPU")


def _tiny(engine: Engine, parent: Path) -> tuple[Model, Weights]:
    folder = parent / "tiny-random"
    synthetic.write_companions(folder, synthetic.llama_config(TINY))
    path = synthetic.write_llama(folder, engine, synthetic.llama_tensors(TINY))
    # Not hashed, which would leave an entry in the user's cache.
    return open_model(str(path)), Weights(path, sha256="")


def _named(name: str, budget: Budget) -> tuple[Model, Weights]:
    model = open_model(name)
    assert model.source
    if fit_model(model.source, budget.usable_bytes, window_tokens=SETTINGS.window_tokens).asked.fits is False:
        raise UserError(
            f"{model.name} is predicted not to fit in {format_bytes(budget.usable_bytes)}, even at "
            f"{SETTINGS.window_tokens} tokens. Close other programs, or choose a smaller model or quant."
        )
    return model, fetch_weights(model)


def _check_running(worker: Worker, model: Model, has_gpu: bool) -> Iterator[Check]:
    placement = worker.placement()
    clock = check_clock(worker, model.engine, placement.gpu_layers > 0)
    name, logits = anonymous(model.name), worker.logits()
    if np.isfinite(logits).all() and np.ptp(logits):
        yield Check("model", "ok", f"{name} runs")
    else:
        remedy = "Try another model or quant. If that fails too, report this as a bug."
        yield Check("model", "problem", f"{name} gives logits that are constant or not finite", remedy)
    if has_gpu:
        yield _check_offload(model.engine, placement)
    yield clock


def _check_offload(engine: Engine, placement: Placement) -> Check:
    found = f"{placement.gpu_layers} of {placement.layers} layers are on the GPU"
    if not placement.gpu_layers or placement.gpu_layers < placement.layers:
        return Check("offload", "problem", found, _reinstall(engine))
    # A model that is wholly on one GPU has two, since its embeddings stay on the CPU.
    if placement.graph_splits and placement.graph_splits > max(2, placement.layers):
        return Check(
            "offload",
            "note",
            f"{found}, but a step is split into {placement.graph_splits} parts, "
            "so the CPU does operations that this GPU lacks",
        )
    return Check("offload", "ok", found)
