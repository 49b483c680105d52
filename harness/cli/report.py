"""`preamble-bench report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. By default, in each run's folder.")
    ] = None,
) -> None:
    """Rebuild each run's summary and plots from its folder."""
    for number, folder in enumerate(folders, start=1):
        show_report(folder, out / f"run{number}" if out and len(folders) > 1 else out)


def show_report(folder: Path, out: Path | None = None) -> None:
    from harness.report import write_report

    print(write_report(folder, out), end="", flush=True)
    print(f"The summary and plots are in {out or folder}", file=sys.stderr)
