"""Puts a report together: where it goes, its plots, its blocks, and the files beside them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from harness.report import Report, read_models
from harness.report.comparison import compare
from harness.report.document import to_text
from harness.report.model import ModelResults
from harness.report.plots import write_plots
from harness.report.plots.comparison import write_comparison_plots
from harness.report.publish import drawing_board, publish
from harness.report.reproduce import reproduction
from harness.report.summary import RunPart, appendix, summarise
from harness.results.folder import LOCAL_RESULTS, short_hash
from harness.results.frames import ROW_TABLES, find_runs, joined, read_info


def write(paths: Sequence[Path], out_dir: Path | None, show: Callable[[str], None]) -> Report:
    folders = find_runs(paths)
    out_dir = out_dir or _default_folder(paths, folders)
    runs = read_models(folders)
    comparison = compare(runs)
    names = [f"scenario-{n}.toml" for n in range(1, len(runs) + 1)] if len(runs) > 1 else ["scenario.toml"]
    with drawing_board(out_dir) as board:
        plots = iter(write_plots([model for run in runs for model in run], board))
        parts = [
            RunPart(info, run, [next(plots) for _ in run], reproduction(info, name))
            for info, run, name in zip(map(read_info, folders), runs, names, strict=True)
        ]
        blocks = summarise(parts, comparison, write_comparison_plots(comparison, board))
        show(text := to_text(blocks))
        tables = {"comparison": comparison.frame()} | {name: _rows(runs, name) for name in ROW_TABLES}
        publish(
            [*blocks, *appendix(parts, comparison)],
            board,
            out_dir,
            tables={name: table for name, table in tables.items() if len(table)},
            files={name: part.reproduction.scenario_toml for name, part in zip(names, parts, strict=True)},
        )
    return Report(text, out_dir)


def _default_folder(paths: Sequence[Path], folders: Sequence[Path]) -> Path:
    if len(paths) == 1 and paths[0].is_dir():
        return paths[0]
    if len(folders) == 1:
        return folders[0]
    return LOCAL_RESULTS / f"report-{short_hash([str(folder.resolve()) for folder in folders])[:8]}"


def _rows(runs: Sequence[Sequence[ModelResults]], name: str) -> pd.DataFrame:
    return joined((number, getattr(model.run, name)) for number, run in enumerate(runs, 1) for model in run)
