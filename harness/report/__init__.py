"""Run folders to tables, plots and a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import UserError

if TYPE_CHECKING:
    from harness.report.model import ModelResults

MAX_MODELS = 100
"""Every pair of models is compared, and each model has its own plots."""


@dataclass(frozen=True)
class Report:
    text: str
    """The summary, for a terminal."""
    folder: Path
    """Where index.html is."""


def read_models(run_dirs: Sequence[Path]) -> "list[list[ModelResults]]":
    """Those of each run."""
    from harness.report.model import split_by_model
    from harness.results.frames import read_info, read_run

    if (count := sum(len(read_info(path).get("models") or [None]) for path in run_dirs)) > MAX_MODELS:
        raise UserError(f"These runs hold {count:,} models; the limit is {MAX_MODELS}. Name fewer runs.")
    return [split_by_model(read_run(path)) for path in run_dirs]


def write_report(
    paths: Sequence[Path], out_dir: Path | None = None, show: Callable[[str], None] = lambda _: None
) -> Report:
    """One report of all the runs at `paths`. `show` gets the summary, even if the files cannot be written."""
    from harness.report.writing import write

    return write(paths, out_dir, show)
