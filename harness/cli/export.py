"""`preamble-bench export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from harness.cli.options import PreambleFile, warn


def export(
    path: Annotated[Path, Argument(metavar="PATH", help="A session file, or a folder of them.")],
    preamble: PreambleFile = None,
) -> None:
    """Print a session's requests as OpenAI chat bodies, one a line."""
    from harness.sessions.export import export_lines
    from harness.sessions.reading import iter_sessions, read_preamble

    for line in export_lines(iter_sessions([path], read_preamble(preamble) if preamble else None, warn)):
        print(line)
