"""Run folders as data frames and reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api.arguments import OnePath, Paths, as_path, as_paths

if TYPE_CHECKING:
    import pandas as pd

    from harness.report import Report


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The rows of one or more runs. A frame has its columns even when it has no rows. Unknown is NA."""

    runs: dict[str, dict[str, Any]]
    """Each run.json, by the folder's path, which is also the `run` column of every frame."""
    cells: "pd.DataFrame"
    requests: "pd.DataFrame"
    checks: "pd.DataFrame"
    choices: "pd.DataFrame"
    recalls: "pd.DataFrame"

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(table):,} {name}" for name, table in vars(self).items() if name != "runs")
        return f"<Results of {len(self.runs):,} run(s): {counts}>"


def load_results(paths: Paths) -> Results:
    """Each path is a run folder, or a folder with runs beneath it. A run may still be going on."""
    from harness.results.frames import ROW_TABLES, joined, read_run

    runs = {str(folder): read_run(folder) for folder in _run_folders(paths)}
    tables = (joined((path, getattr(run, name)) for path, run in runs.items()) for name in ROW_TABLES)
    return Results(
        {path: run.info for path, run in runs.items()}, *(t.astype({"run": "string"}) for t in tables)
    )


def compare_runs(paths: Paths) -> "pd.DataFrame":
    """The table that a report leads with: a row for each model and quant. It writes nothing."""
    from harness.report import read_models
    from harness.report.comparison import compare

    return compare(read_models(_run_folders(paths))).frame()


def write_report(paths: Paths, out: OnePath | None = None) -> "Report":
    """Does what `preamble-bench report` does. The result has the printed `text`, and the `folder`."""
    from harness import report

    return report.write_report(as_paths(paths, "run folders"), as_path(out))


def _run_folders(paths: Paths) -> list[Path]:
    from harness.results.frames import find_runs

    return find_runs(as_paths(paths, "run folders"))
