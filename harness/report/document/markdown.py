"""Blocks as GitHub's Markdown."""

import html
import re
from collections.abc import Iterable
from urllib.parse import quote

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

# Inline markup, what GitHub turns into a link, and what starts a list. An underscore inside a word is inert.
_MARKUP = re.compile(r"[\\`*\[\]<>|$&~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?!\d)")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_markdown, blocks))) + "\n"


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
            return f"![{_escape(description)}]({quote(path)})"
        case Link(text, path):
            return f"[{_escape(text)}]({quote(path)})"
        case Code():
            fence = "`" * (1 + max(map(len, re.findall("```+", block.shown)), default=2))
            return f"{fence}\n{block.shown}\n{fence}"
        case Folded(title, blocks):
            inside = to_markdown(blocks).strip()
            # A backslash does nothing in an HTML block. A span is GitHub's way to keep a dollar sign plain.
            shown = html.escape(printable(title)).replace("$", "<span>$</span>")
            summary = f"<summary>{shown}</summary>"
            return inside and f"<details>\n{summary}\n\n{inside}\n\n</details>"
        case Table(title, keys, values):
            body = zip(*keys.values(), *values.values(), strict=True)
            rule = [":--"] * len(keys) + ["--:"] * len(values)
            rows = [map(_escape, [*keys, *values]), rule, *(map(_escape, row) for row in body)]
            lines = "\n".join("| " + " | ".join(row) + " |" for row in rows)
            return f"{_escape(title)}\n\n{lines}".lstrip()
