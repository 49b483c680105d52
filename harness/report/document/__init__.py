"""A report as blocks, and those as text, Markdown or HTML. This is where names are made harmless."""

from harness.report.document.blocks import (
    Block,
    Bullets,
    Code,
    Columns,
    Folded,
    Heading,
    Image,
    Link,
    Paragraph,
    Table,
)
from harness.report.document.markdown import to_markdown
from harness.report.document.text import WIDTH, to_text

__all__ = [
    "WIDTH",
    "Block",
    "Bullets",
    "Code",
    "Columns",
    "Folded",
    "Heading",
    "Image",
    "Link",
    "Paragraph",
    "Table",
    "to_markdown",
    "to_text",
]
