import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from harness.report import choices, plots
from harness.report.accuracy import accuracies
from harness.report.durations import seconds_format
from harness.report.model import split_by_model
from harness.report.plots import choices as choice_plot
from harness.report.plots import memory, prefill, reserve, style, timeline, window, write_plots
from harness.results.frames import read_run
from tests.report.runs import write_run, write_sweep
from tests.results.synthetic import cell, choice, request


def models_of(path):
    return split_by_model(read_run(path))


def model_of(path, *arguments, **options):
    return models_of(write_run(path, *arguments, **options))[0]


def svg_text(path):
    return " ".join(node.text for node in ElementTree.parse(path).findall(".//{*}text"))


def texts(chart):
    return [text.get_text().strip() for text in chart.texts]


def row_labels(chart):
    return [label.get_text() for label in chart.get_yticklabels()]


def test_every_plot_carries_the_caveats_keeps_names_as_text_and_stays_on_the_page(tmp_path):
    name = "$x^$<script>\x1b[31m模型" + "-long" * 30
    vary = {"variant": ["recorded", name], "reserve_tokens": [2048, 4096], "cache": ["warm", name]}
    write_sweep(tmp_path, vary, [name], {name: 25, "b": 4}, "derived", template="builtin")
    info = json.loads((tmp_path / "run.json").read_text())
    info["sessions"][0]["preamble_inferred"] = True
    (tmp_path / "run.json").write_text(json.dumps(info | {"status": "interrupted"}))
    (images,) = write_plots(models_of(tmp_path), tmp_path)
    kinds = [image.path.removeprefix("plots/model1-").removesuffix(".png") for image in images]
    assert kinds == [kind for kind in plots._PLOTS if kind != "tool-probability"]
    for kind, image in zip(kinds, images, strict=True):
        text = svg_text((tmp_path / image.path).with_suffix(".svg"))
        for mark in ("Unfinished run", "Inferred preamble", "Built-in template", "Synthetic chip"):
            assert mark in text
        assert r"$x^$<script>\x1b[31m模型" in text
        assert "derived" in text or kind not in ("prefill", "reserve", "timeline", "memory", "savings")
        pixels = np.asarray(Image.open(tmp_path / image.path).convert("L"))
        assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 255, f"{kind} is cut off"


def test_a_single_bar_is_no_plot(tmp_path):
    rows = [choice(), request(prefill_seconds=1.0, timing="measured", peak_bytes=2**28, memory="measured")]
    assert write_plots([model_of(tmp_path / "run", rows)], tmp_path) == [[]]


@pytest.mark.parametrize("helper_fails", [False, True])
def test_many_models_are_shared_with_a_helper_process(tmp_path, monkeypatch, helper_fails):
    drawn = model_of(tmp_path / "a", [cell(preamble_categories={"skills": 300})])
    empty = model_of(tmp_path / "b", [])
    here, write = [], plots._write
    monkeypatch.setattr(plots, "_write", lambda share, out: here.extend(share) or write(share, out))
    monkeypatch.setattr(plots.os, "cpu_count", lambda: 2)
    if helper_fails:
        monkeypatch.setattr(plots, "python_command", lambda module: ["false"])
    images = write_plots([drawn, empty, empty, drawn, empty, empty], tmp_path)
    paths = [[image.path for image in each] for each in images]
    assert paths == [["plots/model1-window.png"], [], [], ["plots/model4-window.png"], [], []]
    assert here == [1, 3, 5] + [2, 4, 6] * helper_fails
    for suffix in ("png", "svg"):
        first, second = (tmp_path / f"plots/model{number}-window.{suffix}" for number in (1, 4))
        assert first.read_bytes() == second.read_bytes()


def test_the_palette_changes_no_flat_colour(tmp_path):
    model = models_of(write_sweep(tmp_path, {"cache": ["warm", "cold"], "tool_count": [4, 8]}))[0]
    with style.applied():
        plot = prefill.draw(model)
        style.save(plot, tmp_path / "small.png")
        plot.figure.savefig(tmp_path / "full.png")
    small, full = (
        np.asarray(Image.open(tmp_path / f"{n}.png").convert("RGB"), int) for n in ("small", "full")
    )
    errors = np.abs(small - full).max(axis=2)
    assert (errors == 0).mean() > 0.95 and (errors > 16).mean() < 0.001
    assert (tmp_path / "small.png").stat().st_size < 0.6 * (tmp_path / "full.png").stat().st_size


def test_one_window_at_rest_gives_each_category_and_what_is_left(tmp_path):
    sizes = {"skills": 100, "mcp_tools": 9000}
    rows = [cell(window_tokens=131_072, preamble_categories=sizes, reserve_tokens=16_384)]
    whole, parts = window.draw_at_rest(model_of(tmp_path, rows)).figure.axes
    assert "reserve 16,384 (12.5%), 105,588 left (80.6%)" in whole.get_title("left")
    assert (row_labels(parts), texts(parts)) == (["MCP tools", "skills"], ["9,000 (6.9%)", "100 (<0.1%)"])


def test_a_category_keeps_its_colour_and_a_missing_cell_adds_no_rows(tmp_path):
    conditions = [{"tool_count": n, "cache": cache} for n in (1, 2) for cache in ("warm", "cold")]

    def drawn(name, others):
        rows = [
            cell(condition=each, preamble_categories=others | {"mcp_tools": 5000 * each["tool_count"]})
            for each in conditions[:3]
        ]
        return window.draw_at_rest(model_of(tmp_path / name, rows, conditions))

    alone, among = drawn("a", {}), drawn("b", {"system_prompt": 5, "skills": 5})
    assert alone.legend["MCP tools"].get_facecolor() == among.legend["MCP tools"].get_facecolor()
    assert row_labels(alone.figure.axes[0]) == ["1 tool", "2 tools"]
    assert texts(alone.figure.axes[1]) == ["3,192 left (39.0%)", "1,808 too many"]
    assert "No result for 1 condition." in alone.caption


def test_a_budget_that_dwarfs_the_peak_is_named_off_the_scale(tmp_path):
    rows = [request(request=n, prompt_tokens=100 + n, peak_bytes=2**28, memory="measured") for n in (0, 1)]
    strip = memory.draw(model_of(tmp_path, rows, model={"budget_bytes": 2**35})).figure.axes[1]
    assert texts(strip) == ["budget 32.00 GiB, off the scale: 128.0 times the highest peak"]


def test_plotted_totals_cover_the_same_turns(tmp_path):
    # With no twins their kind has no effect, so the plan leaves it out.
    small, large = {"duplicate_tools": 0}, {"duplicate_tools": 2, "twin_kind": "identical"}
    rows = [
        request(condition=small, prefill_seconds=1.0, timing="measured"),
        request(condition=small, request=1, prefill_seconds=50.0, timing="measured"),
        request(condition=large, prefill_seconds=2.0, timing="derived"),
        request(condition=large, request=1, outcome="overflow"),
    ]
    plot = prefill.draw(model_of(tmp_path, rows, [small, large]))
    (chart,) = plot.figure.axes
    measured, derived, line = chart.lines
    assert line.get_xydata().tolist() == [[0, 1.0], [2, 2.0]]
    assert derived.get_markerfacecolor() == "white" != measured.get_markerfacecolor()
    assert plot.title == "Prefill for part of the replay"


def test_the_reserve_is_compared_over_the_sessions_that_every_reserve_has(tmp_path):
    def planned(tokens, session, compactions):
        counts = {"compactions": compactions, "replies_over_reserve": 2, "replies_not_fitting": 1}
        sizes = {"reserve_tokens": tokens, "usable_tokens": 7000 - tokens}
        return cell(condition={"reserve_tokens": tokens}, session=session, **counts, **sizes)

    rows = [planned(2000, "a", 3), planned(1000, "a", 1), planned(1000, "b", 50)]
    plot = reserve.draw(model_of(tmp_path, rows, [{"reserve_tokens": n} for n in (2000, 1000, 8000)]))
    usable, compactions, replies = plot.figure.axes
    np.testing.assert_equal(usable.lines[0].get_xydata(), [[1000, 6000], [2000, 5000], [8000, np.nan]])
    assert compactions.lines[0].get_ydata()[:2] == pytest.approx([1, 3])
    assert [line.get_ydata()[0] for line in replies.lines] == [2, 1]
    assert texts(usable) == ["no result"] and "1 session" in plot.caption[0]


def test_the_timeline_tells_new_tokens_from_those_read_again(tmp_path):
    sizes = [(1000, 0), (1200, 1020), (1500, 500), (1600, 1495)]
    rows = [
        request(request=number, prompt_tokens=prompt, shared_tokens=reused, reused_tokens=reused)
        for number, (prompt, reused) in enumerate(sizes)
    ]
    rows.append(request(request=2, kind="summary", prompt_tokens=700, shared_tokens=0, reused_tokens=0))
    rows.append(request(request=4, prompt_tokens=9000, outcome="overflow"))
    plot = timeline.draw(model_of(tmp_path, rows))
    (chart,) = plot.figure.axes
    layers = [(layer.get_data().values - layer.get_data().baseline).tolist() for layer in chart.patches]
    assert layers == [[0, 1020, 500, 1495], [0, 0, 720, 0], [1000, 180, 280, 105]]
    assert list(plot.legend)[3:] == ["cache break", "compaction", "overflow"]
    assert chart.lines[0].get_xdata().tolist() == [2]
    assert chart.get_xlim()[1] > 4 and chart.get_ylim()[1] > 9000


@pytest.mark.parametrize(("fixed", "missing"), [({}, True), ({"twin_placement": "replace"}, False)])
def test_a_control_that_could_not_be_built_is_said(tmp_path, fixed, missing):
    conditions = [{"duplicate_tools": count} for count in (0, 2, 90)]
    rows = [
        *(choice(condition=each) for each in conditions),
        choice(condition=conditions[1], arm="unrelated"),
    ]
    model = model_of(tmp_path, rows, conditions, scenario={"measure": ["tool_choice"], "fixed": fixed})
    said = " ".join(getattr(block, "text", "") for block in choices.choice_blocks(model))
    assert ("No control for duplicate_tools = 90: the catalogue has too few" in said) == missing
    (chart,) = choice_plot.draw(model, "generate").figure.axes
    assert row_labels(chart) == ["0 twins", "2 twins", "its control", "90 twins"] + ["its control"] * missing
    assert ("no control" in texts(chart)) == missing


def test_scores_are_worked_out_once_for_each_model(tmp_path):
    model = model_of(tmp_path, [choice()])
    assert accuracies(model) is accuracies(model) is not accuracies(pickle.loads(pickle.dumps(model)))


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.floats(0, 10**6), min_size=1, max_size=5))
def test_times_side_by_side_share_a_unit_and_keep_their_value(times_seconds):
    numbers, units = zip(
        *(text.split() for text in map(seconds_format(times_seconds), times_seconds)), strict=True
    )
    (scale,) = {{"ms": 0.001, "s": 1, "min": 60, "h": 3600}[unit] for unit in units}
    read_back = [float(number.replace(",", "")) * scale for number in numbers]
    assert read_back == pytest.approx(times_seconds, rel=0.03, abs=0.0006)
