"""A report's folder: the page, its Markdown twin, and the tables and files beside them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType

import pandas as pd

from harness.errors import UserError
from harness.report import owned
from harness.report.document import Block, Heading, Image, Link, to_markdown
from harness.report.document.blocks import unfolded
from harness.report.document.html import to_html
from harness.report.spreadsheet import to_csv

PAGE_FILE = "index.html"
SUMMARY_FILE = "summary.md"


@contextmanager
def drawing_board(out_dir: Path) -> Iterator[Path]:
    """A folder to draw plots in, so that a report which is stopped or refused leaves `out_dir` as it was."""
    try:
        with TemporaryDirectory() as board:
            yield Path(board)
    except OSError as error:
        raise UserError(
            f"Cannot write the report to {out_dir}: {error.strerror}. Report to another --out."
        ) from None


def publish(
    blocks: Sequence[Block],
    board: Path,
    out_dir: Path,
    *,
    tables: Mapping[str, pd.DataFrame] = MappingProxyType({}),
    files: Mapping[str, str] = MappingProxyType({}),
) -> None:
    """Writes index.html, summary.md, the plots on the `board`, NAME.csv for each table, and `files`."""
    texts = {f"{name}.csv": to_csv(table) for name, table in tables.items()} | dict(files)
    ending: list[Block] = [Heading("Files", 2), *(Link(name, name) for name in texts)]
    images = [block for block in unfolded(blocks) if isinstance(block, Image)]
    plots = [path for image in images for path in (image.path, image.svg_path)]
    texts[PAGE_FILE] = to_html([*blocks, *ending, Link(SUMMARY_FILE, SUMMARY_FILE)], board)
    texts[SUMMARY_FILE] = to_markdown([*blocks, *ending, Link(PAGE_FILE, PAGE_FILE)])
    contents = {name: (board / name).read_bytes() for name in plots}
    owned.replace_ours(out_dir, contents | {name: text.encode() for name, text in texts.items()})
