from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from harness.report.document import WIDTH, Bullets, Heading, Paragraph, Table, to_markdown, to_text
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
