"""`preamble-bench report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.paths import expanded
from harness.units import printable


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders, or folders of them.")],
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Where to write. Default: the one DIR given, or a folder in results/local."
        ),
    ] = None,
) -> None:
    """Compare runs' models and quants, and write a page, plots, Markdown and CSV that are safe to post."""
    from harness.report import write_report

    written = write_report(folders, out and expanded(out), lambda text: print(text, end="", flush=True))
    print(f"The page and its plots are at {printable(str(written.folder / 'index.html'))}", file=sys.stderr)
