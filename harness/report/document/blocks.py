"""What a report is made of. Every string is plain text: each format escapes it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.units import printable


@dataclass(frozen=True)
class Heading:
    text: str
    level: int
    """1 to 3."""


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Code:
    """A command or a file, with its line breaks kept."""

    text: str

    @property
    def shown(self) -> str:
        lines = self.text.replace("\r\n", "\n").strip("\n").split("\n")
        return "\n".join(printable(line.expandtabs(4)) for line in lines)


@dataclass(frozen=True)
class Image:
    description: str
    path: str
    """A PNG, relative to the page, with an SVG of the same name beside it."""

    @property
    def svg_path(self) -> str:
        return self.path.removesuffix(".png") + ".svg"


@dataclass(frozen=True)
class Link:
    """Left out in the terminal."""

    text: str
    path: str
    """A file, relative to the page."""


Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Table:
    title: str
    keys: Columns
    """What each row is about. Repeated when the table is too wide for one piece."""
    values: Columns


@dataclass(frozen=True)
class Folded:
    """Closed until the reader opens it, and left out in the terminal."""

    title: str
    blocks: Sequence["Block"]


Block = Heading | Paragraph | Bullets | Code | Image | Link | Table | Folded


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Folded):
            yield from unfolded(block.blocks)
        else:
            yield block
