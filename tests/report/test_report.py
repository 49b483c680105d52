import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.errors import UserError
from harness.report import write_report
from harness.report.document import WIDTH
from harness.report.model import split_by_model
from harness.report.plots import prefill
from harness.results.frames import read_run
from tests.report.runs import write_run, write_sweep
from tests.results.synthetic import choice, request

KINDS = ["memory", "prefill", "timeline", "tool-choice", "window"]


def svg_text(path):
    return " ".join(node.text for node in ElementTree.parse(path).findall(".//{*}text"))


def plot_names(path):
    return sorted(file.name for file in (path / "plots").iterdir())


def test_a_sweep_gives_a_summary_and_every_plot(tmp_path):
    vary = {
        "preamble_tokens": [1500, 800, 3000, 4000],
        "tool_count": [4, 12],
        "reserve_tokens": [2048, 1024],
        "cache": ["warm", "cold", "restart"],
    }
    run = write_sweep(tmp_path / "run", vary, budget_bytes=3 * 2**30)
    before = sorted(run.iterdir())
    out = tmp_path / "new" / "out"
    assert max(map(len, write_report([run], out).text.splitlines())) <= WIDTH
    assert sorted(run.iterdir()) == before
    kinds = sorted([*KINDS, "tool-effects"])
    assert plot_names(out) == [f"model1-{kind}.{suffix}" for kind in kinds for suffix in ("png", "svg")]
    images = re.findall(r"!\[.*\]\((.*)\)", (out / "summary.md").read_text())
    assert [(out / image).read_bytes()[1:4] for image in images] == [b"PNG"] * len(kinds)
    assert "budget 3.00 GiB" in svg_text(out / "plots/model1-memory.svg")
    assert "compaction, at" in svg_text(out / "plots/model1-timeline.svg")


def test_every_output_carries_the_caveats_and_keeps_names_as_text(tmp_path):
    name = "$x^$<script>\x1b[31m模型"
    write_sweep(tmp_path, {"cache": ["warm", name]}, [name], {name: 9}, "derived", template="builtin")
    info = json.loads((tmp_path / "run.json").read_text())
    info["sessions"][0]["preamble_inferred"] = True
    (tmp_path / "run.json").write_text(json.dumps(info | {"status": "interrupted"}))
    text = write_report([tmp_path]).text
    plots = {kind: svg_text(tmp_path / f"plots/model1-{kind}.svg") for kind in KINDS}
    markdown = (tmp_path / "summary.md").read_text()
    for output in [text, markdown, *plots.values()]:
        for mark in ("Unfinished run", "Inferred preamble", "Built-in template", "Synthetic chip"):
            assert mark in output
    assert all(r"$x^$<script>\x1b[31m模型" in output for output in [text, *plots.values()])
    assert all("derived" in output for output in [text, plots["prefill"], plots["timeline"], plots["memory"]])
    assert "<script>" not in markdown


def test_only_plots_with_data_remain_beside_the_users_own_files(tmp_path):
    (tmp_path / "plots").mkdir()
    for name in ("model1-memory.png", "model7-window.svg", "model1-memory-for-my-post.png"):
        (tmp_path / "plots" / name).touch()
    write_report([write_run(tmp_path / "run", [choice(model="other")])], tmp_path)
    assert plot_names(tmp_path) == [
        "model1-memory-for-my-post.png",
        "model2-tool-choice.png",
        "model2-tool-choice.svg",
    ]


def test_a_budget_that_dwarfs_the_peak_is_named_off_the_scale(tmp_path):
    rows = [request(peak_bytes=2**28, memory="measured")]
    write_report([write_run(tmp_path, rows, model={"budget_bytes": 2**35})])
    assert "budget 32.00 GiB, off the scale: 128.0 times" in svg_text(tmp_path / "plots/model1-memory.svg")


def test_plotted_totals_cover_the_same_turns(tmp_path):
    small, large = {"preamble_tokens": 1000}, {"preamble_tokens": 2000}
    rows = [
        request(condition=small, prefill_seconds=1.0, timing="measured"),
        request(condition=small, request=1, prefill_seconds=50.0, timing="measured"),
        request(condition=large, prefill_seconds=2.0, timing="derived"),
        request(condition=large, request=1, outcome="overflow"),
    ]
    (model,) = split_by_model(read_run(write_run(tmp_path, rows, [small, large])))
    plot = prefill.draw(model)
    measured, derived, line = plot.figure.axes[0].lines
    assert line.get_xydata().tolist() == [[1000, 1.0], [2000, 2.0]]
    assert derived.get_markerfacecolor() == "white" != measured.get_markerfacecolor()
    assert plot.title == "Prefill for part of the replay"


def test_an_unwritable_destination_is_one_line(tmp_path):
    write_run(tmp_path, [])
    with pytest.raises(UserError, match="Cannot write the report"):
        write_report([tmp_path], tmp_path / "run.json")


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, harness.report, harness.results.folder, harness.results.intervals;"
        "print({'pandas', 'matplotlib', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) == b"set()\n"
