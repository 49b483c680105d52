"""Run folders to tables and plots."""

from pathlib import Path

from harness.errors import UserError


def write_report(run_dir: Path, out_dir: Path | None = None) -> str:
    """Writes summary.md and plots/ from the run folder alone, and returns the summary as plain text."""
    from harness.report.document import to_markdown, to_text
    from harness.report.model import split_by_model
    from harness.report.plots import write_plots
    from harness.report.summary import DETAILS_FILE, details, summarise
    from harness.results.frames import read_run

    out_dir = out_dir or run_dir
    run = read_run(run_dir)
    models = split_by_model(run)
    try:
        out_dir.mkdir(parents=True, exist_ok=True)
        plots = write_plots(models, out_dir)
        blocks = summarise(run.info, models, plots)
        if more := details(models, plots):
            (out_dir / DETAILS_FILE).write_text(to_markdown(more), encoding="utf-8")
        else:
            (out_dir / DETAILS_FILE).unlink(missing_ok=True)
        (out_dir / "summary.md").write_text(to_markdown(blocks), encoding="utf-8")
    except OSError as error:
        raise UserError(
            f"Cannot write the report to {out_dir}: {error.strerror}. "
            "The rows are saved: report them to another --out."
        ) from None
    return to_text(blocks)
