from dataclasses import replace

import pytest

from harness.audit.cuts import Cut
from harness.audit.display import plots
from tests.audit.making import SYSTEM, TOOLS, audit_of, log, save, steps, tool
from tests.report.test_plots import svg_text, texts


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    records = log(
        steps(4),
        system=lambda number: f"{SYSTEM} Private words. It is 10:0{number // 2}.",
        tools=lambda _: [*TOOLS, tool("private_tool")],
    )
    return audit_of(save(tmp_path_factory.mktemp("private-folder") / "private-session.jsonl", records))


def test_the_plots_name_nothing_of_the_users(found, tmp_path):
    images = plots.write_audit_plots(found, tmp_path)
    assert [image.path for image in images] == [
        f"plots/audit-{k}.png" for k in ("window", "cuts", "timeline")
    ]
    files = [(tmp_path / image.path).with_suffix(".svg") for image in images]
    assert not any("private" in file.read_text().lower() for file in files)
    assert all(found.model.name in svg_text(file) for file in files)
    assert f"{found.window.free_tokens:,} left" in svg_text(files[0])
    assert "timestamp (2)" in svg_text(files[2])


def test_the_timeline_adds_up_to_the_audits_totals(found):
    reused, reread, new = (
        (layer.get_data().values - layer.get_data().baseline).sum()
        for layer in plots._timeline(found).figure.axes[0].patches
    )
    assert reread == sum(each.reread_tokens for each in found.cache.breaks)
    assert (reread + new, reused + reread + new) == (found.cache.prefilled_tokens, found.cache.prompt_tokens)


def test_the_waterfall_keeps_window_and_prefill_apart(found):
    cuts = [
        Cut("smaller-reserve", "trimmable", {"reserve_tokens": 512}, 1000),
        Cut("result-cap", "trimmable", {"result_cap_tokens": 512}, 70, 90),
        Cut("unused-tools", "unused", {}, 20, 40, seconds=2.0),
    ]
    window, prefill = plots._cuts(replace(found, cuts=cuts)).figure.axes
    taken = found.preamble.total_tokens + found.window.reserve_tokens
    assert [bar.get_width() for bar in window.patches] == [taken, taken - 1020, 1000, 0, 20]
    assert texts(window)[2:] == ["-1,000", "none\nfullest prompt -70", "-20"]
    assert prefill.patches[1].get_width() == found.cache.prefilled_tokens - 130
    assert texts(prefill)[2:] == ["none", "-90", "-40\n2.00 s, derived"]


def test_an_unknown_preamble_is_not_drawn_and_nor_is_a_lone_request(tmp_path):
    found = audit_of(save(tmp_path / "one.jsonl", log([])))
    unknown = replace(found, window=replace(found.window, free_tokens=None), cuts=[])
    assert plots.write_audit_plots(unknown, tmp_path) == []
