"""`preamble-bench record`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.units import printable


def record(
    upstream: Annotated[str, Option(metavar="URL", help="The model server, with or without /v1.")],
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port on 127.0.0.1; 0 picks one.")],
    out: Annotated[Path, Option(metavar="FILE", help="The recording to make or add to.")],
) -> None:
    """Pass an agent's requests on to its server, and save them."""
    from harness.recording import server

    # One write for each line, since two threads report.
    server.record(upstream, port, out, lambda line: print(f"{printable(line)}\n", end="", file=sys.stderr))
