"""Arguments and terminal output. Commands import what they need when called, so `--help` is quick."""

import os
import sys

import typer

from harness.cli.audit import audit
from harness.cli.check import CheckCommand, check
from harness.cli.doctor import doctor
from harness.cli.export import export
from harness.cli.fit import fit
from harness.cli.misses import misses
from harness.cli.record import record
from harness.cli.report import report
from harness.cli.run import run
from harness.errors import UserError
from harness.units import printable

app = typer.Typer(
    help="What your coding agent's context costs on a local model.",
    add_completion=False,
    no_args_is_help=True,
    # Rich's help is slow to import, and its tracebacks would print session text.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run, report, misses, audit, check, fit, export, record, doctor):
    app.command(cls=CheckCommand if command is check else None)(command)


def main() -> None:
    # Otherwise the tokenizers library warns whenever a worker is started.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "true")
    try:
        app()
    # An OSError that gets this far is the machine's state, such as a full temporary folder, and says so.
    except (UserError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
