"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

PreambleFile = Annotated[
    Path | None,
    Option(
        "--preamble", metavar="FILE", help="A captured request, for agents that don't record their preamble."
    ),
]
