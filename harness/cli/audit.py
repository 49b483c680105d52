"""`preamble-bench audit`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.options import ChatTemplateFile, GivenTools, PreambleFile, SessionPaths, TokenizerModel, warn
from harness.paths import expanded
from harness.units import printable


def audit(
    paths: SessionPaths,
    model: TokenizerModel = None,
    window: Annotated[
        str | None,
        Option(metavar="N", help="Tokens, like 32k. Default: the model's, or 128k without --model."),
    ] = None,
    reserve: Annotated[
        str | None, Option(metavar="N", help="Tokens kept free for the reply. Default: the agent's, or pi's.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    chat_template: ChatTemplateFile = None,
    preamble: PreambleFile = None,
    tools: GivenTools = None,
    against: Annotated[
        Path | None, Option(metavar="PATH", help="Another setup, to show side by side.")
    ] = None,
    profile: Annotated[
        Path | None, Option(metavar="RUN_DIR", help="A run, to add seconds and bytes.")
    ] = None,
    input_price: Annotated[
        float | None, Option(metavar="PRICE", help="Of a million prompt tokens, to add money.")
    ] = None,
    cached_price: Annotated[
        float | None, Option(metavar="PRICE", help="Of a million cached tokens. Default: the input price.")
    ] = None,
    write_scenario: Annotated[
        Path | None, Option(metavar="FILE", help="Write the scenario that tries the cuts. Never overwrites.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a page with plots and CSV, safe to publish.")
    ] = None,
) -> None:
    """Show where your agent's context goes and what to cut. Needs a tokenizer and no weights."""
    from harness.api.auditing import audit_options
    from harness.audit import scenario
    from harness.audit.as_json import json_chunks
    from harness.audit.display.report import report
    from harness.audit.run import run_audit

    options = audit_options(
        paths, model=model, window=window, reserve=reserve, chat_template=chat_template, preamble=preamble,
        tools=tools, against=against, profile=profile, input_price=input_price, cached_price=cached_price,
    )  # fmt: skip
    out, write_scenario = out and expanded(out), write_scenario and expanded(write_scenario)
    if write_scenario:
        scenario.check_free(write_scenario)
    found = run_audit(options, warn)
    if as_json:
        sys.stdout.writelines(json_chunks(found))
        print(flush=True)
    else:
        print(report(found), end="", flush=True)
    if out:
        from harness.audit.display.page import write_audit_page

        write_audit_page(found, out)
        print(f"The page is {printable(str(out / 'index.html'))}", file=sys.stderr)
    if write_scenario:
        arguments = shlex.join(scenario.write_scenario(write_scenario, found, options))
        print(f"To try the cuts: preamble-bench run {printable(arguments)}", file=sys.stderr)
