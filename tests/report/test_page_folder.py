"""A report replaces its own files and no others."""

import json

import pandas as pd
import pytest

from harness.errors import UserError
from harness.report.document import Folded, Heading, Image
from harness.report.owned import LIST_FILE, digest
from harness.report.publish import drawing_board, publish

WRITTEN = ["index.html", "summary.md", "rows.csv", "scenario.toml", "plots/model1-memory.png", LIST_FILE]


def put(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


def report(out, title="First", kind="memory", table="rows"):
    with drawing_board(out) as board:
        for suffix in ("png", "svg"):
            put(board, f"plots/model1-{kind}.{suffix}", title)
        blocks = [Heading(title, 1), Folded("More", [Image("Plot", f"plots/model1-{kind}.png")])]
        tables = {table: pd.DataFrame({"n": [1]})}
        publish(blocks, board, out, tables=tables, files={"scenario.toml": f"# {title}\n"})


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_second_report_leaves_only_its_own_files_and_the_users(tmp_path):
    own = {"notes.csv": "a", "plots/model1-memory-for-my-post.png": "b"}
    report(tmp_path / "again")
    for out in (tmp_path / "again", tmp_path / "fresh"):
        for name, text in own.items():
            put(out, name, text)
        report(out, "Second", "window", "other")
    assert contents(tmp_path / "again") == (found := contents(tmp_path / "fresh"))
    assert {name: found[name].decode() for name in own} == own
    for name in ("other.csv", "scenario.toml", "plots/model1-window.svg"):
        assert f'href="{name}"'.encode() in found["index.html"]


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("name", WRITTEN)
def test_a_users_file_is_refused_before_anything_is_written(tmp_path, name, edited):
    if edited:
        report(tmp_path)
    put(tmp_path, name, "mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=f"{name} was not written by a report"):
        report(tmp_path, "Second")
    assert contents(tmp_path) == before


def test_a_stale_file_that_was_edited_stays(tmp_path):
    report(tmp_path)
    put(tmp_path, "rows.csv", "mine")
    publish([], tmp_path, tmp_path)
    assert sorted(contents(tmp_path)) == ["index.html", LIST_FILE, "rows.csv", "summary.md"]


def test_other_line_endings_are_no_edit(tmp_path):
    report(tmp_path)
    for name, content in contents(tmp_path).items():
        (tmp_path / name).write_bytes(content.replace(b"\n", b"\r\n"))
    report(tmp_path, "Second")
    assert (tmp_path / "scenario.toml").read_text() == "# Second\n"


def test_a_report_that_was_stopped_half_way_can_be_repeated(tmp_path, monkeypatch):
    def stop_at_the_page(path, content):
        if path.name == "index.html":
            raise KeyboardInterrupt
        path.write_bytes(content)

    report(tmp_path / "again")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("harness.report.owned.replace_bytes", stop_at_the_page)
        report(tmp_path / "again", "Stopped", "window")
    for out in ("again", "fresh"):
        report(tmp_path / out, "Second", "prefill")
    assert contents(tmp_path / "again") == contents(tmp_path / "fresh")


def test_nothing_outside_the_folder_is_touched(tmp_path):
    put(tmp_path, "mine", "mine")
    listed = dict.fromkeys(["../mine", str(tmp_path / "mine"), "link"], (digest(b"mine"),))
    put(out := tmp_path / "out", LIST_FILE, json.dumps({"preamble-bench": listed}))
    (out / "link").symlink_to(tmp_path / "mine")
    report(out)
    assert (out / "link").read_text() == "mine"
    (out / "index.html").unlink()
    (out / "index.html").symlink_to(tmp_path / "missing")
    with pytest.raises(UserError, match=r"index\.html"):
        report(out)


def test_a_file_in_the_folders_place_gets_a_message(tmp_path):
    put(tmp_path, "out", "mine")
    with pytest.raises(UserError, match="Cannot write the report"):
        report(tmp_path / "out")
