"""An audit as a page that is safe to publish, with its tables as CSV."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.audit.display.history import CACHE
from harness.audit.display.plots import write_audit_plots
from harness.audit.display.preamble import AT_REST
from harness.audit.display.public import public_audit
from harness.audit.display.report import CUTS, report_blocks
from harness.audit.findings import Audit
from harness.audit.frames import audit_frames
from harness.report.document import Block, Code, Heading, Image, Paragraph
from harness.report.publish import drawing_board, publish

_TITLE = "Where this agent's context goes"
_SECTIONS = {"audit-window": AT_REST, "audit-cuts": CUTS, "audit-timeline": CACHE}


def write_audit_page(found: Audit, out_dir: Path) -> None:
    """Writes index.html, summary.md, the CSV files and plots/, in place of an earlier report's."""
    public = public_audit(found)
    with drawing_board(out_dir) as board:
        blocks = _with_plots(report_blocks(public), write_audit_plots(public, board))
        blocks = [Heading(_TITLE, 1), *blocks, *_how_to_repeat(public)]
        publish(blocks, board, out_dir, tables=audit_frames(public))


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
