"""Options that several commands take, and how they warn."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.units import printable

PreambleFile = Annotated[
    Path | None,
    Option(
        "--preamble", metavar="FILE", help="A captured request, for agents that don't record their preamble."
    ),
]
ChatTemplateFile = Annotated[
    Path | None, Option("--chat-template", metavar="FILE", help="A Jinja template, in place of the model's.")
]
SessionPaths = Annotated[
    list[Path], Argument(metavar="PATH...", help="Session files, folders of them, or a captured request.")
]
TokenizerModel = Annotated[
    str | None,
    Option("--model", metavar="M", help="Whose tokenizer and template to count with. Default: SmolLM2's."),
]
GivenTools = Annotated[
    Path | None,
    Option("--tools", metavar="FILE", help="Tool definitions to look for. Only those that were sent count."),
]


def warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)
