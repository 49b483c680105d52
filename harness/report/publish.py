"""A report's folder: the page, its Markdown twin, and the tables and files beside them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType

import pandas as pd

from harness.errors import UserError
from harness.report import owned
from harness.report.document import Block, Heading, Image, Link, to_markdown
from harness.report.document.blocks import unfolded
from harness.report.document.html import to_html
from harness.report.spreadsheet import to_csv
from harness.results.files import replace_text

PAGE_FILE = "index.html"
SUMMARY_FILE = "summary.md"


def check_writable(out_dir: Path, names: Iterable[str] = ()) -> None:
    """Makes the folder. Call it before drawing, with the CSV and other files to come, like "cells.csv"."""
    with writing_to(out_dir):
        owned.claim(out_dir, [PAGE_FILE, SUMMARY_FILE, *names])


def publish(
    blocks: Sequence[Block],
    out_dir: Path,
    *,
    tables: Mapping[str, pd.DataFrame] = MappingProxyType({}),
    files: Mapping[str, str] = MappingProxyType({}),
) -> None:
    """Writes index.html, summary.md, NAME.csv for each table, and `files`, in place of an earlier report."""
    texts = {f"{name}.csv": to_csv(table) for name, table in tables.items()} | dict(files)
    ending: list[Block] = [Heading("Files", 2), *(Link(name, name) for name in texts)]
    images = [block for block in unfolded(blocks) if isinstance(block, Image)]
    plots = [path for image in images for path in (image.path, image.svg_path)]
    with writing_to(out_dir):
        texts[PAGE_FILE] = to_html([*blocks, *ending, Link(SUMMARY_FILE, SUMMARY_FILE)], out_dir)
        texts[SUMMARY_FILE] = to_markdown([*blocks, *ending, Link(PAGE_FILE, PAGE_FILE)])
        earlier = owned.our_files(out_dir)
        owned.refuse_others(out_dir, texts, earlier)
        now = {name: [owned.digest(text.encode())] for name, text in texts.items()}
        now |= {name: [owned.digest((out_dir / name).read_bytes())] for name in plots}
        owned.record(out_dir, {name: earlier.get(name, []) + now.get(name, []) for name in earlier | now})
        for name, text in texts.items():
            replace_text(out_dir / name, text)
        for name in earlier.keys() - now:
            (out_dir / name).unlink()
        owned.record(out_dir, now)


@contextmanager
def writing_to(out_dir: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write the report to {out_dir}: {error.strerror}. Report to another --out."
        ) from None
