"""A check's report: the status first, then the worst."""

import math

from harness.audit.check import EXIT_CODES, Checked, Verdict
from harness.audit.display.layout import ROWS, WIDTH, clipped, counted_with, table
from harness.report.document import Block, Paragraph, to_text
from harness.report.labels import counted


def report(checked: Checked) -> str:
    verdicts = sorted(checked.verdicts, key=_urgency, reverse=True)
    over = sum(verdict.status != "fine" for verdict in verdicts)
    sessions = list(dict.fromkeys(verdict.session for verdict in verdicts))
    status = "NOT CHECKED" if checked.unmatched else checked.status.upper()
    blocks: list[Block] = [Paragraph(f"{status}: {over:,} of {counted(len(verdicts), 'size')} over a limit.")]
    shown = verdicts[: max(over, ROWS)]
    headers = ["status", "what", "size", "unit", "warning above", "alert above"]
    for session in sessions:
        if rows := [_row(verdict) for verdict in shown if verdict.session == session]:
            blocks.append(table(f"The last preamble of {clipped(session, 70)}", headers, rows, 2))
    if hidden := len(verdicts) - len(shown):
        blocks.append(Paragraph(f"{hidden:,} more are fine."))
    return to_text([*blocks, Paragraph(counted_with(checked.basis))], WIDTH)


def _urgency(verdict: Verdict) -> tuple[int, float]:
    """Within a status, the nearest to its limit first."""
    return EXIT_CODES[verdict.status], verdict.amount / (verdict.warning or verdict.alert or 1)


def _row(verdict: Verdict) -> list[str]:
    what = "total" if verdict.scope == "total" else f"{verdict.scope} {clipped(verdict.name, 28)}"
    amount, warning, alert = (_amount(n, verdict) for n in (verdict.amount, verdict.warning, verdict.alert))
    return [verdict.status, what + ", growth" * verdict.growth, amount, verdict.unit, warning, alert]


def _amount(amount: float | None, verdict: Verdict) -> str:
    if amount is None:
        return "-"
    return "new" if math.isinf(amount) else f"{amount:{'+' * verdict.growth},.{int(verdict.unit == '%')}f}"
