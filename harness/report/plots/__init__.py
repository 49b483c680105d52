"""Each model's plots, as PNG and SVG."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.report.document import Image
from harness.report.model import ModelResults
from harness.report.plots import choices, effects, memory, prefill, savings, style, timeline, window

_PLOTS: dict[str, Callable[[ModelResults], style.Plot | None]] = {
    "savings": savings.draw,
    "prefill": prefill.draw,
    "timeline": timeline.draw,
    "memory": memory.draw,
    "tool-choice": partial(choices.draw, mode="generate"),
    "tool-probability": partial(choices.draw, mode="probability"),
    "tool-effects": effects.draw,
    "window": window.draw,
}
_OUR_FILE = re.compile(rf"model\d+-({'|'.join(_PLOTS)})\.(png|svg)")


def write_plots(models: list[ModelResults], out_dir: Path) -> list[list[Image]]:
    """Draws those that there are data for, in place of any earlier ones. Returns a list for each model."""
    for stale in (out_dir / "plots").glob("model*"):
        if _OUR_FILE.fullmatch(stale.name):
            stale.unlink()
    images: list[list[Image]] = [[] for _ in models]
    with style.applied():
        for number, model in enumerate(models, start=1):
            for kind, draw in _PLOTS.items():
                if plot := draw(model):
                    path = f"plots/model{number}-{kind}.png"
                    plot = replace(plot, subject=style.subject_of(model), marks=model.marks())
                    style.save(plot, out_dir / path)
                    images[number - 1].append(Image(plot.title, path))
    return images
