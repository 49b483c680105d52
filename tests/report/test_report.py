import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.errors import UserError
from harness.report import write_report
from harness.report.document import WIDTH
from tests.report.runs import write_run, write_sweep
from tests.results.synthetic import request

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
    kinds = sorted([*KINDS, "reserve", "tool-effects"])
    assert plot_names(out) == [f"model1-{kind}.{suffix}" for kind in kinds for suffix in ("png", "svg")]
    images = re.findall(r"!\[.*\]\((.*)\)", (out / "summary.md").read_text())
    assert [(out / image).read_bytes()[1:4] for image in images] == [b"PNG"] * len(kinds)
    assert "budget 3.00 GiB" in svg_text(out / "plots/model1-memory.svg")
    assert "compaction" in svg_text(out / "plots/model1-timeline.svg")


def test_every_output_carries_the_caveats_and_keeps_names_as_text(tmp_path):
    name = "$x^$<script>\x1b[31m模型"
    write_sweep(tmp_path, {"cache": ["warm", name]}, [name], {name: 9}, "derived", template="builtin")
    info = json.loads((tmp_path / "run.json").read_text())
    info["sessions"][0]["preamble_inferred"] = True
    (tmp_path / "run.json").write_text(json.dumps(info | {"status": "interrupted"}))
    text = write_report([tmp_path]).text
    markdown = (tmp_path / "summary.md").read_text()
    for output in [text, markdown]:
        for mark in ("Unfinished run", "Inferred preamble", "Built-in template", "Synthetic chip"):
            assert mark in output
    assert r"$x^$<script>\x1b[31m模型" in text and "derived" in text
    assert "<script>" not in MarkdownIt().render(markdown)


def test_an_unwritable_destination_is_one_line(tmp_path):
    write_run(tmp_path, [])
    with pytest.raises(UserError, match="Cannot write the report"):
        write_report([tmp_path], tmp_path / "run.json")


def test_the_summary_is_shown_even_if_an_edited_file_is_in_the_way(tmp_path):
    write_run(tmp_path, [request()])
    (tmp_path / "scenario.toml").write_text("mine")
    shown = []
    with pytest.raises(UserError, match="would be lost"):
        write_report([tmp_path], show=shown.append)
    assert shown[0].startswith("Synthetic")


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, harness.report, harness.results.folder, harness.results.intervals;"
        "print({'pandas', 'matplotlib', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) == b"set()\n"
