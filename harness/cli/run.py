"""`preamble-bench run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from harness.cli.options import ChatTemplateFile, PreambleFile
from harness.cli.report import report
from harness.engines.servers import TIMEOUT_SECONDS
from harness.units import format_bytes, format_seconds

if TYPE_CHECKING:
    from harness.experiment.dry_run import Preview


def run(
    scenario: Annotated[
        str, Argument(metavar="SCENARIO", help="A TOML file, or a shipped suite such as quickstart.")
    ],
    model: Annotated[
        list[str] | None,
        Option(
            metavar="M",
            help="REPO_OR_PATH[:QUANT] or a server's URL#NAME, in place of the scenario's. Repeatable.",
        ),
    ] = None,
    sessions: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A file or folder, in place of the scenario's. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. By default, one in results/local.")
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="Measure every request; derive none from a profile.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the cells, expected duration and predicted memory.")
    ] = False,
    budget: Annotated[str | None, Option(metavar="SIZE", help="The memory budget, such as 24GB.")] = None,
    window: Annotated[
        str | None, Option(metavar="N", help="The window, such as 128k, in place of the scenario's.")
    ] = None,
    chat_template: ChatTemplateFile = None,
    preamble: PreambleFile = None,
    tools: Annotated[
        Path | None, Option(metavar="FILE", help="Tools that tool_count adds, in place of the catalogue's.")
    ] = None,
    tokenizer: Annotated[
        str | None, Option(metavar="M", help="For a server: the model whose tokenizer and template it uses.")
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="For a server: how long one request may take.")
    ] = TIMEOUT_SECONDS,
    allow_unload: Annotated[
        bool, Option("--allow-unload", help="Let restart and model_switch unload Ollama's model.")
    ] = False,
) -> None:
    """Replay sessions under a scenario's conditions. The same command resumes a stopped run."""
    from harness.api.running import run_options

    options = run_options(
        model=model, sessions=sessions, out=out, exact=exact, budget=budget, window=window,
        chat_template=chat_template, preamble=preamble, tools=tools, tokenizer=tokenizer, timeout=timeout,
        allow_unload=allow_unload,
    )  # fmt: skip
    if dry_run:
        from harness.experiment.dry_run import preview

        for model_preview in preview(scenario, options):
            _show_preview(model_preview)
        return
    from harness.experiment.run import run_scenario

    try:
        report([run_scenario(scenario, options)])
    except KeyboardInterrupt:
        print("\nStopped. Finished rows are saved, and the same command resumes the run.", file=sys.stderr)
        raise Exit(130) from None


def _show_preview(preview: "Preview") -> None:
    from harness.report.document import Block, Bullets, Heading, Paragraph, Table, to_text

    cells, rows = preview.cells, [cell.row for cell in preview.cells]
    keys = {"session": [row.session + " (inferred preamble)" * row.preamble_inferred for row in rows]}
    axes = dict.fromkeys(axis for row in rows for axis in row.condition)
    keys |= {axis: [str(row.condition.get(axis, "-")) for row in rows] for axis in axes}
    values: dict[str, list[str]] = {
        "requests": [f"{cell.requests:,}" for cell in cells],
        "overflow": [f"{cell.overflows:,}" for cell in cells],
        "longest prompt": [f"{cell.longest_tokens:,}" if cell.longest_tokens else "-" for cell in cells],
        "predicted peak": [format_bytes(cell.peak_bytes) if cell.peak_bytes else "-" for cell in cells],
        "outcome": [row.outcome for row in rows],
    }
    blocks: list[Block] = [Heading(preview.model, 1)]
    if cells:
        blocks.append(Table(f"{len(cells):,} cells", keys, values))
    if reasons := list(dict.fromkeys(f"{row.outcome}: {row.reason}" for row in rows if row.reason)):
        blocks.append(Bullets(reasons))
    if preview.budget:
        duration = "unknown until the weights are downloaded and fit the budget"
        if preview.expected_seconds == 0:
            duration = "none, since no cell would run"
        elif preview.expected_seconds is not None:
            duration = f"about {format_seconds(preview.expected_seconds)}, estimated from a short trial"
        blocks += [
            Paragraph(f"Memory budget: {format_bytes(preview.budget.bytes)} ({preview.budget.source})."),
            Paragraph(f"Expected duration: {duration}."),
        ]
    elif preview.expected_seconds and preview.uncached_seconds:
        blocks.append(
            Paragraph(
                f"Expected duration: about {format_seconds(preview.expected_seconds)} if the server reuses "
                f"all that it can, and {format_seconds(preview.uncached_seconds)} if it reuses nothing, "
                "estimated from a short trial."
            )
        )
    print(to_text(blocks))
