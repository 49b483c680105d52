import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from harness.report.document import (
    WIDTH,
    Bullets,
    Code,
    Folded,
    Heading,
    Link,
    Paragraph,
    Table,
    to_markdown,
    to_text,
)
from harness.units import printable

NAMES = st.text(st.sampled_from("\\`*_[]()<>|$&~#!-+=1. a\n\x1b模"), min_size=1).filter(str.strip)


def blocks_naming(name):
    return [Heading(name, 2), Paragraph(name), Bullets([name]), Table(name, {name: [name]}, {"n": ["1"]})]


@given(NAMES)
@example("<script>alert(1)</script>")
@example("[a](b) &amp; a_b_c _d_")
@example("1. a")
@example("1.")
@example("-")
@example("---")
def test_a_name_stays_text_in_markdown(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(to_markdown(blocks_naming(name)))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    shown = printable(name).strip()
    assert ["".join(child.content for child in children) for children in inline] == [shown] * 5 + [
        "n",
        shown,
        "1",
    ]


@given(st.text() | NAMES)
def test_a_name_cannot_drive_the_terminal(name):
    assert to_text(blocks_naming(name)).replace("\n", "").isprintable()


def test_a_wide_table_is_split_with_every_number_whole():
    numbers = [f"{1_000_000_000 + number:,}" for number in range(20)]
    table = Table("T", {"cache": ["warm"]}, {f"column {number}": [number] for number in numbers})
    lines = to_text([table]).splitlines()
    assert max(map(len, lines)) <= WIDTH
    assert [word for line in lines if line.startswith("warm") for word in line.split()[1:]] == numbers


def test_wide_characters_keep_columns_aligned():
    lines = to_text([Table("T", {"name": ["模型模型", "a"]}, {"n": ["1", "22"]})]).splitlines()
    assert len({cell_len(line) for line in lines[1:]}) == 1


@given(st.text(st.sampled_from("`~<>\n a"), min_size=1).filter(str.strip))
def test_code_cannot_leave_its_fence(text):
    fence, *rest = MarkdownIt().parse(to_markdown([Code(text), Paragraph("after")]))
    assert (fence.type, fence.content) == ("fence", text.strip("\n") + "\n")
    assert [token.content for token in rest] == ["", "after", ""]


def test_folded_blocks_are_in_markdown_and_not_in_the_terminal():
    blocks = [Heading("Shown", 3), Folded("<b>More", [Bullets(["inside"])]), Link("Data", "a b).csv")]
    assert to_text(blocks) == "Shown\n.....\n"
    rendered = MarkdownIt().render(to_markdown(blocks))
    assert "<summary>&lt;b&gt;More</summary>\n<ul>\n<li>inside</li>\n</ul>\n</details>" in rendered
    assert '<a href="a%20b%29.csv">Data</a>' in rendered


@pytest.mark.parametrize("columns", [60, 200])
def test_tables_take_the_terminals_width(monkeypatch, columns):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    table = Table("", {"cache": ["warm"]}, {f"n{number}": ["1,000,000"] for number in range(16)})
    assert columns - 30 < max(map(len, to_text([table]).splitlines())) <= columns
    assert max(map(len, to_text([Paragraph("word " * 99)]).splitlines())) <= min(columns, WIDTH)
