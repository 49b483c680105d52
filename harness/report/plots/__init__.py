"""Each model's plots, as PNG and SVG."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.launch import python_command
from harness.report.document import Image
from harness.report.model import ModelResults
from harness.report.plots import choices, effects, memory, prefill, reserve, savings, style, timeline, window

_PLOTS: dict[str, Callable[[ModelResults], style.Plot | None]] = {
    "savings": savings.draw,
    "window": window.draw_at_rest,
    "prefill": prefill.draw,
    "reserve": reserve.draw,
    "timeline": timeline.draw,
    "memory": memory.draw,
    "tool-choice": partial(choices.draw, mode="generate"),
    "tool-probability": partial(choices.draw, mode="probability"),
    "tool-effects": effects.draw,
    "last-prompt": window.draw_last_prompt,
}
# Starting a process takes about as long as drawing one model's plots.
_MODELS_PER_PROCESS = 3

_Share = dict[int, ModelResults]
"""By each model's number, from 1."""


def write_plots(models: list[ModelResults], out_dir: Path) -> list[list[Image]]:
    """Draws those that there are data for. Returns a list for each model."""
    numbered = list(enumerate(models, start=1))
    processes = max(1, min(os.cpu_count() or 1, len(models) // _MODELS_PER_PROCESS))
    ours, *others = (dict(numbered[first::processes]) for first in range(processes))
    with ExitStack() as stack:
        helpers = [stack.enter_context(_helper(share, out_dir)) for share in others]
        images = _write(ours, out_dir)
        for share, helper in zip(others, helpers, strict=True):
            output = helper.communicate()[0]
            # What stopped a helper, a full disk say, is met again here, where it can be reported.
            images |= _write(share, out_dir) if helper.returncode else pickle.loads(output)
    return [images[number] for number, _ in numbered]


def _write(share: _Share, out_dir: Path) -> dict[int, list[Image]]:
    images: dict[int, list[Image]] = {number: [] for number in share}
    with style.applied():
        for number, model in share.items():
            for kind, draw in _PLOTS.items():
                if plot := draw(model):
                    plot = replace(plot, subject=style.subject_of(model), marks=model.marks())
                    images[number].append(style.write(plot, out_dir, f"model{number}-{kind}"))
    return images


@contextmanager
def _helper(share: _Share, out_dir: Path) -> Iterator["subprocess.Popen[bytes]"]:
    # A file, since writing to a pipe would wait until the helper has imported everything.
    with tempfile.TemporaryFile() as job:
        pickle.dump((share, out_dir), job)
        job.seek(0)
        command = python_command(__name__)
        with subprocess.Popen(
            command, stdin=job, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as helper:
            try:
                yield helper
            finally:
                helper.kill()


def main() -> None:
    """A helper process: draws the share on its standard input."""
    pickle.dump(_write(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
