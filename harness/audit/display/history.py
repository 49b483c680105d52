"""The parts of a report that are about what followed the preamble."""

from collections.abc import Iterator
from statistics import median_low

from harness.audit.breaks import Cause
from harness.audit.display.layout import ROWS, clipped, number, place, table
from harness.audit.findings import Audit
from harness.audit.replay import CROWDED_SHARE
from harness.audit.results import LARGE_READ_TOKENS, Group
from harness.report.document import Block, Bullets, Heading, Paragraph
from harness.report.labels import counted, share

CACHE = Heading("Why the cache missed", 2)
_SINKS = 6
_CAUSES: dict[Cause, str] = {
    "timestamp": "a timestamp",
    "reordered_tools": "reordered tools",
    "changed_tools": "changed tools",
    "edited_instructions": "edited instruction file",
    "edited_preamble": "edited preamble",
    "compaction": "compaction",
    "template_dropped_reasoning": "template drops reasoning",
    "agent_dropped_reasoning": "agent drops reasoning",
    "edited_history": "edited history",
    "template_rewrite": "template rewrites",
    "retokenised": "same text, other tokens",
}


def replies(audit: Audit) -> Iterator[Block]:
    if not (found := audit.replies):
        return
    reserve_tokens = audit.window.reserve_tokens
    longest = place(found.longest_session, found.longest_request, len(audit.sessions))
    text = (
        f"Of {counted(found.count, 'reply', 'replies')}, half were within {found.median_tokens:,} tokens "
        f"and 99% within {found.p99_tokens:,}. A reserve of {found.longest_tokens:,} would have covered the "
        f"longest ({longest}). {found.over_reserve or 'None'} went over the reserve of {reserve_tokens:,}."
    )
    if found.over_reserve and found.suggested_reserve_tokens:
        text += f" {found.suggested_reserve_tokens:,} would leave a margin."
    if found.recorded:
        text += f" {found.recorded:,} of these sizes are from recorded usage, in that model's tokens."
    yield Heading("Replies and the reserve", 2)
    yield Paragraph(text)


def results(audit: Audit) -> Iterator[Block]:
    found = audit.results
    if not (found.by_tool or audit.replies):
        return
    yield Heading("Where the rest of the window goes", 2)
    yield Paragraph(
        f"Tool results added {found.total_tokens:,} tokens, and user messages {found.user_tokens:,}. "
        + _crowding(audit)
    )
    waste = {
        "repeated output": found.repeated,
        "retries that failed again": found.retries,
        f"whole files over {LARGE_READ_TOKENS:,}": found.unbounded_reads,
    }
    for kind, groups in (("tool", found.by_tool), ("command", found.by_program), ("likely waste", waste)):
        if rows := [_row(name, group, audit) for name, group in groups.items() if group.results][:_SINKS]:
            yield table("", [kind, "results", "tokens", "largest", "first sent in"], rows)


def _row(name: str, group: Group, audit: Audit) -> list[str]:
    assert group.largest
    where = place(group.largest.session, group.largest.request, len(audit.sessions))
    return [clipped(name, 28), *map(number, (group.results, group.tokens, group.largest.tokens)), where]


def _crowding(audit: Audit) -> str:
    line = f"{CROWDED_SHARE:.0%} of the window"
    peak = f"The fullest prompt was {max(s.peak_tokens for s in audit.sessions):,} tokens"
    firsts = [
        (n, s.name) for s in audit.sessions if (n := s.first_over(audit.window.crowded_tokens)) is not None
    ]
    if not firsts:
        return f"{peak}, under {line}."
    if len(firsts) == 1:
        return f"{peak}; request {place(firsts[0][1], firsts[0][0], len(audit.sessions))} crossed {line}."
    return (
        f"{peak}; {len(firsts):,} sessions crossed {line}, typically at request #{median_low(firsts)[0]} "
        f"and soonest at {place(min(firsts)[1], min(firsts)[0], len(audit.sessions))}."
    )


def cache(audit: Audit) -> Iterator[Block]:
    found = audit.cache
    if found.token_hit_rate is None or found.request_hit_rate is None:
        return
    reread_tokens = sum(cause.reread_tokens for cause in found.causes)
    verdict = "The cache never broke."
    if found.breaks:
        times = counted(len(found.breaks), "time")
        verdict = f"The cache broke {times}, and {reread_tokens:,} tokens were read again."
    yield CACHE
    yield Paragraph(
        f"{verdict} Hit rate: {share(found.token_hit_rate)} by token, {share(found.request_hit_rate)} by "
        "request. That is the most a server could reuse, with each session starting cold."
    )
    rows = [
        [
            _CAUSES[cause.cause],
            clipped(cause.section, 18),
            number(cause.breaks),
            number(cause.reread_tokens),
            place(cause.worst.session, cause.worst.request, len(audit.sessions)),
        ]
        for cause in found.causes[:ROWS]
    ]
    if rows:
        yield table("", ["cause", "section", "breaks", "read again", "worst"], rows, 2)
    if len(found.causes) > ROWS:
        yield Bullets([f"--json lists {len(found.causes) - ROWS:,} smaller causes."])
