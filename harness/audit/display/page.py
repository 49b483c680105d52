"""An audit as a page that is safe to publish, with its tables as CSV."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from harness.audit.at_rest import STAND_IN
from harness.audit.cuts import Cut
from harness.audit.display.history import CACHE
from harness.audit.display.plots import write_audit_plots
from harness.audit.display.preamble import AT_REST
from harness.audit.display.public import public_audit
from harness.audit.display.report import CUTS, report_blocks
from harness.audit.findings import Audit
from harness.audit.tools import ToolCost
from harness.report.document import Block, Code, Heading, Image, Paragraph
from harness.report.publish import check_writable, publish, writing_to

_TITLE = "Where this agent's context goes"
_SECTIONS = {"audit-window": AT_REST, "audit-cuts": CUTS, "audit-timeline": CACHE}


def write_audit_page(found: Audit, out_dir: Path) -> None:
    """Writes index.html, summary.md, the CSV files and plots/, in place of an earlier report's."""
    public = public_audit(found)
    tables = _tables(public)
    check_writable(out_dir, [f"{name}.csv" for name in tables])
    with writing_to(out_dir):
        blocks = _with_plots(report_blocks(public), write_audit_plots(public, out_dir))
    publish([Heading(_TITLE, 1), *blocks, *_how_to_repeat(public)], out_dir, tables=tables)


def _with_plots(blocks: Sequence[Block], images: Sequence[Image]) -> list[Block]:
    """Each opens its section, or follows the answer where the report has no such section."""
    placed = list(blocks)
    for image in images:
        heading = _SECTIONS.get(Path(image.path).stem)
        if heading and heading in placed:
            placed.insert(placed.index(heading) + 1, image)
        else:
            placed.insert(next(n for n, block in enumerate(placed) if isinstance(block, Heading)), image)
    return placed


def _how_to_repeat(found: Audit) -> Iterator[Block]:
    model = [] if found.model.default else ["--model", found.model.name]
    sizes = ["--window", str(found.window.window_tokens), "--reserve", str(found.window.reserve_tokens)]
    yield Paragraph("The sessions are private. To count your own with the same tokenizer and window:")
    yield Code(shlex.join(["preamble-bench", "audit", "SESSIONS", *model, *sizes, "--out", "DIR"]))


def _tables(found: Audit) -> dict[str, pd.DataFrame]:
    # With no recorded usage to size it from, a stand-in's size is only that of our placeholder.
    unknown = {STAND_IN: None} if found.window.free_tokens is None else {}
    categories = {**found.preamble.categories, **unknown}
    return {
        "categories": pd.DataFrame(categories.items(), columns=["category", "tokens"], dtype=object),
        "tools": _frame(ToolCost, found.tools),
        "cuts": _frame(Cut, found.cuts),
        "requests": pd.DataFrame(row for session in found.sessions for row in session.rows()),
    }


def _frame(kind: type, findings: Iterable[Any]) -> pd.DataFrame:
    # Left as a map, a tool's fields would each get a column.
    rows = ([json.dumps(v) if isinstance(v, dict) else v for v in vars(one).values()] for one in findings)
    return pd.DataFrame(rows, columns=[field.name for field in fields(kind)], dtype=object)
