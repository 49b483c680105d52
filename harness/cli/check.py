"""`preamble-bench check`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option
from typer.core import TyperCommand

from harness.cli.options import ChatTemplateFile, GivenTools, PreambleFile, SessionPaths, TokenizerModel, warn
from harness.errors import UserError
from harness.units import printable

COULD_NOT_CHECK = 3


class CheckCommand(TyperCommand):
    """A usage error exits with 2 by default, which here would read as an alert."""

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().make_context(*arguments, **options)
        except Exception as error:  # Typer does not export the class of its usage errors.
            if getattr(error, "exit_code", 0):
                vars(error)["exit_code"] = COULD_NOT_CHECK
            raise


def check(
    paths: SessionPaths,
    limits: Annotated[Path, Option(metavar="FILE", help="The limits, in TOML.")],
    since: Annotated[
        Path | None, Option(metavar="FILE", help="A saved `audit --json`, to measure growth from.")
    ] = None,
    model: TokenizerModel = None,
    chat_template: ChatTemplateFile = None,
    preamble: PreambleFile = None,
    tools: GivenTools = None,
) -> None:
    """Hold each PATH's newest preamble to limits. Exits 0 fine, 1 warning, 2 alert, 3 could not check."""
    try:
        from harness.audit.check import EXIT_CODES, CheckOptions, run_check
        from harness.audit.display.verdicts import report

        checked = run_check(CheckOptions(paths, limits, since, model, chat_template, preamble, tools), warn)
        print(report(checked), end="", flush=True)
        checked.require_matches()
    # Whatever escaped would exit with 1 or 2, and pass for a verdict.
    except Exception as error:
        cause = str(error) if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}"
        print(f"Error: {printable(cause)}", file=sys.stderr)
        raise Exit(COULD_NOT_CHECK) from None
    raise Exit(EXIT_CODES[checked.status])
