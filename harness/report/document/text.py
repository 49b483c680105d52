"""Blocks as plain text for a terminal."""

import shutil
import sys
import textwrap
from collections.abc import Iterable

from rich.cells import cell_len

from harness.report.document.blocks import (
    Block,
    Bullets,
    Code,
    Folded,
    Heading,
    Image,
    Link,
    Paragraph,
    Table,
)
from harness.units import printable

WIDTH = 110
_GAP = "  "


def to_text(blocks: Iterable[Block], width: int = WIDTH) -> str:
    """In a terminal, tables take its whole width, and prose no more than `width`."""
    table_width = shutil.get_terminal_size((width, 0)).columns if sys.stdout.isatty() else width
    texts = (_text(block, min(width, table_width), table_width) for block in blocks)
    return "\n\n".join(filter(None, texts)) + "\n"


def _wrap(text: str, width: int, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(
        printable(text), width, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def _text(block: Block, width: int, table_width: int) -> str:
    match block:
        case Heading(text, level):
            return _wrap(text, width) + "\n" + "=-."[level - 1] * min(width, cell_len(printable(text)))
        case Paragraph(text):
            return _wrap(text, width)
        case Bullets(items):
            return "\n".join(_wrap(item, width, "- ") for item in items)
        case Table(title):
            return "\n".join(filter(None, (_wrap(title, width), _text_table(block, table_width))))
        case Code():
            return textwrap.indent(block.shown, "    ")
        case Image() | Link() | Folded():
            return ""


def _text_column(header: str, cells: list[str], align_left: bool) -> list[str]:
    """Lines of equal width: the header, wrapped to about the cells' width, a rule, then the cells."""
    cells = [printable(cell) for cell in cells]
    words = printable(header).replace("_", " ")
    width = max(1, *map(cell_len, [*cells, *words.split()]))
    while len(header_lines := textwrap.wrap(words, width)) > 2:
        width += 1
    lines = [*header_lines, "-" * width, *cells]
    gaps = [" " * (width - cell_len(line)) for line in lines]
    return [line + gap if align_left else gap + line for line, gap in zip(lines, gaps, strict=True)]


def _width(columns: list[list[str]]) -> int:
    return cell_len(_GAP.join(column[-1] for column in columns))


def _text_table(table: Table, width: int) -> str:
    keys = [_text_column(header, cells, True) for header, cells in table.keys.items()]
    values = [_text_column(header, cells, False) for header, cells in table.values.items()]
    # The fewest pieces of equal length that each fit the width.
    for count in range(1, len(values) + 1):
        size = -(-len(values) // count)
        pieces = [keys + values[start : start + size] for start in range(0, len(values), size)]
        if max(map(_width, pieces)) <= width:
            return "\n\n".join(map(_side_by_side, pieces))
    return _side_by_side(keys + values)


def _side_by_side(columns: list[list[str]]) -> str:
    height = max(map(len, columns))
    padded = [[" " * _width([column])] * (height - len(column)) + column for column in columns]
    return "\n".join(_GAP.join(row).rstrip() for row in zip(*padded, strict=True))
