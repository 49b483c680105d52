"""Puts a report together: where it goes, its plots, its blocks, and the files beside them."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.report import Report, read_models
from harness.report.comparison import compare
from harness.report.document import to_text
from harness.report.model import ModelResults
from harness.report.plots import write_plots
from harness.report.plots.comparison import write_comparison_plots
from harness.report.publish import check_writable, publish, writing_to
from harness.report.reproduce import reproduction
from harness.report.summary import RunPart, appendix, summarise
from harness.results.folder import LOCAL_RESULTS, short_hash
from harness.results.frames import find_runs, read_info, tidy

_ROW_TABLES = ("cells", "requests", "checks", "choices", "recalls")


def write(paths: Sequence[Path], out_dir: Path | None) -> Report:
    folders = find_runs(paths)
    out_dir = out_dir or _default_folder(paths, folders)
    runs = read_models(folders)
    comparison = compare(runs)
    tables = {"comparison": comparison.frame()} | {name: _rows(runs, name) for name in _ROW_TABLES}
    tables = {name: table for name, table in tables.items() if len(table)}
    names = [f"scenario-{n}.toml" for n in range(1, len(runs) + 1)] if len(runs) > 1 else ["scenario.toml"]
    check_writable(out_dir, [*(f"{name}.csv" for name in tables), *names])
    with writing_to(out_dir):
        out_dir.mkdir(parents=True, exist_ok=True)
        plots = iter(write_plots([model for run in runs for model in run], out_dir))
        comparison_plots = write_comparison_plots(comparison, out_dir)
    parts = [
        RunPart(info, run, [next(plots) for _ in run], reproduction(info, name))
        for info, run, name in zip(map(read_info, folders), runs, names, strict=True)
    ]
    blocks = summarise(parts, comparison, comparison_plots)
    scenarios = {name: part.reproduction.scenario_toml for name, part in zip(names, parts, strict=True)}
    publish([*blocks, *appendix(parts, comparison)], out_dir, tables=tables, files=scenarios)
    return Report(to_text(blocks), out_dir)


def _default_folder(paths: Sequence[Path], folders: Sequence[Path]) -> Path:
    if len(paths) == 1 and (path := paths[0].expanduser()).is_dir():
        return path
    if len(folders) == 1:
        return folders[0]
    return LOCAL_RESULTS / f"report-{short_hash([str(folder.resolve()) for folder in folders])[:8]}"


def _rows(runs: Sequence[Sequence[ModelResults]], name: str) -> pd.DataFrame:
    frames = [
        frame.assign(run=number)
        for number, run in enumerate(runs, start=1)
        for model in run
        if len(frame := getattr(model.run, name))
    ]
    return tidy(pd.concat(frames, ignore_index=True)) if frames else pd.DataFrame()
