"""`preamble-bench misses`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def misses(
    run_dir: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    number: Annotated[
        int | None, Argument(metavar="[NUMBER]", help="The miss to read, from the list.")
    ] = None,
) -> None:
    """List a run's wrong tool choices, or print one with its prompt and raw output."""
    from harness.report.misses import describe_misses

    print(describe_misses(run_dir, number), end="")
