"""An audit's report: the answer and the cuts first, then the evidence."""

from collections.abc import Iterator

from harness.audit.cuts import Cut
from harness.audit.display import history, preamble
from harness.audit.display.layout import WIDTH, counted_with, listed, number, table
from harness.audit.findings import Audit
from harness.audit.newest import HOW_TO_CAPTURE
from harness.report.document import Block, Bullets, Heading, Paragraph, to_text
from harness.report.labels import category_label, counted, share
from harness.units import format_bytes, format_seconds

CUTS = Heading("What to cut", 2)


def report(audit: Audit) -> str:
    return to_text(report_blocks(audit), WIDTH)


def report_blocks(audit: Audit) -> list[Block]:
    parts = (
        _answer,
        preamble.comparison,
        _cuts,
        preamble.at_rest,
        preamble.tools,
        history.replies,
        history.results,
        history.cache,
        _notes,
    )
    return [block for part in parts for block in part(audit)]


def _answer(audit: Audit) -> Iterator[Block]:
    at_rest, window, cache = audit.preamble, audit.window, audit.cache
    if at_rest.inferred:
        size = at_rest.estimated_tokens
        guess = f" Recorded usage puts it near {size:,} tokens in {at_rest.session}." if size else ""
        how = "only partly" if at_rest.sections or at_rest.tools else "not"
        yield Paragraph(f"Your preamble was {how} recorded, so it is not advised on.{guess} {HOW_TO_CAPTURE}")
    else:
        taken = (at_rest.total_tokens + window.reserve_tokens) / window.window_tokens
        yield Paragraph(
            f"Your preamble is {at_rest.total_tokens:,} tokens. With a reserve of {window.reserve_tokens:,}, "
            f"it takes {share(taken)} of a {window.window_tokens:,}-token window before your first word."
        )
    requests = counted(sum(len(session.prompt_tokens) for session in audit.sessions), "request")
    costs = [format_seconds(audit.derived.prefill_seconds)] if audit.derived.prefill_seconds else []
    costs += [] if audit.derived.money is None else [f"{_money(audit.derived.money)} at your prices"]
    text = (
        f"{requests} in {counted(len(audit.sessions), 'session')} prefilled {cache.prefilled_tokens:,} tokens"
    )
    text += f" (derived: {', '.join(costs)})." if costs else "."
    if audit.cuts:
        text += (
            f" The cuts below would save {sum(cut.prefilled_tokens for cut in audit.cuts):,} of them, "
            f"and free {sum(cut.window_tokens for cut in audit.cuts):,} tokens of the window."
        )
    else:
        text += " They show nothing to cut."
    yield Paragraph(text)


def _cuts(audit: Audit) -> Iterator[Block]:
    if not (cuts := audit.cuts):
        return
    headers = ["cut", "pile", "window tokens", "window rank", "prefilled tokens", "prefill rank"]
    rows = [
        [
            cut.name,
            cut.pile,
            *map(number, (cut.window_tokens, cut.window_rank, cut.prefilled_tokens, cut.prefill_rank)),
        ]
        for cut in cuts
    ]
    totals = (sum(cut.window_tokens for cut in cuts), sum(cut.prefilled_tokens for cut in cuts))
    rows.append(["together", "", number(totals[0]), "", number(totals[1]), ""])
    for header, values, written in (
        ("time (derived)", [cut.seconds for cut in cuts], format_seconds),
        ("KV cache (derived)", [cut.kv_bytes for cut in cuts], format_bytes),
        ("money (derived)", [cut.money for cut in cuts], _money),
    ):
        if known := [value for value in values if value is not None]:
            headers.append(header)
            for row, value in zip(rows, [*known, sum(known)], strict=True):
                row.append(written(value))
    yield CUTS
    yield table("Prefilled tokens are totals over these requests. No token counts twice.", headers, rows, 2)
    yield Bullets([f"{cut.name}: {_advice(cut, audit)}" for cut in cuts])
    piles = [
        f"{pile} {sum(parts.values()):,} "
        f"({', '.join(f'{category_label(c)} {n:,}' for c, n in parts.items())})"
        for pile, parts in audit.piles.items()
        if parts
    ]
    if piles:
        yield Paragraph(f"The preamble by pile: {'; '.join(piles)}.")
    yield Paragraph(
        "A cut can make the model choose worse. --write-scenario FILE writes a scenario that tries the cuts; "
        'add "tool_choice" to its measure to test that.'
    )


def _advice(cut: Cut, audit: Audit) -> str:
    match cut.name, next(iter(cut.variant.values()), None):
        case "twins", list(names):
            return f"remove {listed(names)}. Another tool does the job of each."
        case "unused-tools", list(names):
            return f"remove {counted(len(names), 'tool')} that the model never called: {listed(names)}."
        case "tool-descriptions", "shortened":
            return "keep the first sentence of each description in the tools that remain."
        case "tool-descriptions", _:
            return "drop the descriptions of fields from the tools that remain."
        case "file-cap", tokens:
            return f"cut each instruction file to {tokens:,} tokens."
        case "result-cap", tokens:
            return f"cut each tool result to {tokens:,} tokens. The window figure is for the fullest prompt."
        case "smaller-reserve", tokens:
            return (
                f"lower the reserve from {audit.window.reserve_tokens:,} to {tokens:,}, at least twice "
                "the longest reply. Compaction then comes later. A reserve is never prefilled."
            )
    return "keep the time out of the preamble, and the tools in one order, so that the cache holds."


def _money(amount: float) -> str:
    return f"{amount:,.{2 if amount >= 1 else 4}f}"


def _notes(audit: Audit) -> Iterator[Block]:
    yield Heading("What these figures rest on", 2)
    yield Bullets([counted_with(audit.model), *audit.notes, "Requests are numbered from #0 in each session."])
