"""The blocks of a summary, as plain text and as Markdown. This is where names are made harmless."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from harness.units import printable

WIDTH = 110
_GAP = "  "
# Inline markup, what GitHub turns into a link, and what starts a list. An underscore inside a word is inert.
_MARKUP = re.compile(r"[\\`*\[\]<>|$&~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?!\d)")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Image:
    description: str
    path: str


Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Table:
    title: str
    keys: Columns
    """What each row is about. Repeated when the table is too wide for one piece."""
    values: Columns


Block = Heading | Paragraph | Bullets | Image | Table


def to_text(blocks: Iterable[Block], width: int = WIDTH) -> str:
    return "\n\n".join(filter(None, (_text(block, width) for block in blocks))) + "\n"


def to_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(filter(None, map(_markdown, blocks))) + "\n"


def _wrap(text: str, width: int, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(
        printable(text), width, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def _text(block: Block, width: int) -> str:
    match block:
        case Heading(text, level):
            return _wrap(text, width) + "\n" + "=-"[level - 1] * min(width, cell_len(printable(text)))
        case Paragraph(text):
            return _wrap(text, width)
        case Bullets(items):
            return "\n".join(_wrap(item, width, "- ") for item in items)
        case Table(title):
            return "\n".join(filter(None, (_wrap(title, width), _text_table(block, width))))
        case Image():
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


def _escape(text: str) -> str:
    return _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", printable(text).strip()))


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return "#" * level + " " + _escape(text)
        case Paragraph(text):
            return _escape(text)
        case Bullets(items):
            return "\n".join("- " + _escape(item) for item in items)
        case Image(description, path):
            return f"![{_escape(description)}]({path})"
        case Table(title, keys, values):
            body = zip(*keys.values(), *values.values(), strict=True)
            rule = [":--"] * len(keys) + ["--:"] * len(values)
            rows = [map(_escape, [*keys, *values]), rule, *(map(_escape, row) for row in body)]
            return _escape(title) + "\n\n" + "\n".join("| " + " | ".join(row) + " |" for row in rows)
