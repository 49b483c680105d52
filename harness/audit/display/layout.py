"""What the parts of a report share: the width, and how numbers and names are written."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size

from harness.audit.counting import Basis
from harness.report import labels
from harness.report.document import Table
from harness.units import printable

WIDTH = 100
ROWS = 12


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], keys: int = 1) -> Table:
    """The first `keys` columns are aligned left."""
    columns = list(zip(headers, map(list, zip(*rows, strict=True)), strict=True))
    return Table(title, dict(columns[:keys]), dict(columns[keys:]))


def clipped(name: str, width: int = 32) -> str:
    """The ends of a name tell more than its middle."""
    name = printable(name)
    if cell_len(name) <= width:
        return name
    half = (width - 2) // 2
    return set_cell_size(name, half) + ".." + set_cell_size(name[::-1], width - 2 - half)[::-1]


def listed(names: Sequence[str], most: int = 40) -> str:
    return labels.listed([clipped(name, 64) for name in names], most)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def place(session: str, request: int, sessions: int) -> str:
    return f"{clipped(session, 24)} #{request}" if sessions > 1 else f"#{request}"


def counted_with(basis: Basis) -> str:
    text = f"Tokens are counted with the tokenizer of {basis.name}"
    text += ", the default: give yours with --model." if basis.default else "."
    if basis.template == "builtin":
        text += f" Prompts are in our built-in format, since {basis.template_note}."
    return text
