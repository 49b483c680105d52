"""The parts of a report that are about the preamble."""

from collections.abc import Iterator, Sequence

from harness.audit.at_rest import STAND_IN
from harness.audit.display.layout import ROWS, clipped, listed, number, table
from harness.audit.findings import Audit
from harness.audit.tools import MIN_REPLIES, GivenTool, ToolCost
from harness.report.document import Block, Bullets, Heading, Paragraph
from harness.report.labels import category_label, counted, share

AT_REST = Heading("The window at rest", 2)


def at_rest(audit: Audit) -> Iterator[Block]:
    preamble, window = audit.preamble, audit.window
    if not (preamble.sections or preamble.tools):
        return
    yield AT_REST
    if len(audit.sessions) > 1 or audit.distinct_preambles > 1:
        of_many = f" of {audit.distinct_preambles:,} recorded preambles" * (audit.distinct_preambles > 1)
        yield Paragraph(
            f"This is the newest{of_many}: that of request #{preamble.request} of {preamble.session}."
        )
    rows: list[tuple[str, int | None, str]] = [
        (category_label(name), n, _largest_in(name, audit))
        for name, n in preamble.categories.items()
        if name != STAND_IN
    ]
    free = window.free_tokens
    if preamble.inferred:
        rows += [("not recorded (estimate)", None if free is None else preamble.categories[STAND_IN], "")]
    rows += [("reserve", window.reserve_tokens, "")]
    rows += [("does not fit" if free and free < 0 else "free", free, "")]
    rows += [("window", window.window_tokens, "")]
    cells = (
        [name, largest, number(n), "-" if n is None else share(n / window.window_tokens)]
        for name, n, largest in rows
    )
    yield table("", ["part", "largest in it", "tokens", "share"], cells, 2)


def _largest_in(name: str, audit: Audit) -> str:
    parts = [part for part in (*audit.preamble.sections, *audit.preamble.tools) if part.category == name]
    largest = sorted(parts, key=lambda part: -part.tokens)[:2]
    return ", ".join(f"{clipped(part.name, 20)} {part.tokens:,}" for part in largest if name != "template")


def tools(audit: Audit) -> Iterator[Block]:
    if not (audit.tools or audit.tool_calls or audit.given_tools):
        return
    yield Heading("Tools", 2)
    shown = [tool for index, tool in enumerate(audit.tools) if index < ROWS or tool.calls]
    if shown:
        hidden = [tool for tool in audit.tools[ROWS:] if not tool.calls]
        rows = [_row(tool) for tool in shown]
        if hidden:
            rows.append([f"{len(hidden):,} smaller", *_sums(hidden), "0", "-"])
        headers = ["tool", "tokens", "description", "schema", "prompt snippet", "calls", "tokens per call"]
        yield table("", headers, rows)
    if items := list(_about_tools(audit)):
        yield Bullets(items)


def _row(tool: ToolCost) -> list[str]:
    return [clipped(tool.name), *_sums([tool]), number(tool.calls), number(tool.tokens_per_call)]


def _sums(tools: list[ToolCost]) -> list[str]:
    sizes = ((t.tokens, t.description_tokens, t.schema_tokens, t.snippet_tokens) for t in tools)
    return [number(sum(column)) for column in zip(*sizes, strict=True)]


def _about_tools(audit: Audit) -> Iterator[str]:
    for tool in audit.tools[:3]:
        if fields := [f"{clipped(name)} {tokens:,}" for name, tokens in tool.largest_fields.items()]:
            text = f"Largest fields of {clipped(tool.name)}: {', '.join(fields)}."
            if tool.described_fields:
                described = counted(tool.described_fields, "field")
                text += f" Describing its {described} takes {tool.field_description_tokens:,} tokens."
            yield text
    yield from _never_called([tool for tool in audit.tools if tool.never_called])
    if unjudged := [tool for tool in audit.tools if not (tool.calls or tool.offered_requests)]:
        yield f"{counted(len(unjudged), 'tool')} cannot be judged: no request that offered them has a reply."
    if audit.duplicates:
        groups = (" = ".join(map(clipped, names)) for names in audit.duplicates)
        yield f"Twins, which seem to do the same job: {'; '.join(groups)}."
    offered = {tool.name for tool in audit.tools}
    if others := [f"{clipped(name)} {n:,}" for name, n in audit.tool_calls.items() if name not in offered]:
        yield f"{'Calls to other tools' if offered else 'Calls'}: {listed(others)}."
    for sent, verdict in (
        (True, "and sent"),
        (False, "but never sent, so free"),
        (None, "but not known to be sent"),
    ):
        if given := [tool for tool in audit.given_tools if tool.sent is sent]:
            yield f"Given with --tools {verdict}: {_size(given)} ({listed([t.name for t in given], ROWS)})."


def _size(tools: Sequence[ToolCost | GivenTool]) -> str:
    return f"{counted(len(tools), 'tool')} of {sum(tool.tokens for tool in tools):,} tokens"


def _never_called(tools: list[ToolCost]) -> Iterator[str]:
    for enough in (True, False):
        if not (group := [tool for tool in tools if tool.unused == enough]):
            continue
        offers = {tool.offered_requests for tool in group}, {tool.offered_sessions for tool in group}
        least = "at least " if max(map(len, offers)) > 1 else ""
        offered = counted(min(offers[0]), "request"), counted(min(offers[1]), "session")
        text = f"Never called: {_size(group)}, offered in {least}{' of '.join(offered)}. "
        if enough:
            requests = share(max(tool.max_call_rate or 1 for tool in group))
            sessions = share(max(tool.max_session_rate or 1 for tool in group))
            yield (
                f"{text}At 95% confidence each could still be wanted in up to {requests} of requests, "
                f"or {sessions} of sessions."
            )
        else:
            names = listed([tool.name for tool in group])
            yield f"{text}Under {MIN_REPLIES} requests are too few to advise on: {names}."


def comparison(audit: Audit) -> Iterator[Block]:
    if not (against := audit.against):
        return
    change = against.total.change_tokens
    verdict = f"{abs(change):,} tokens {'larger' if change > 0 else 'smaller'}" if change else "the same size"
    yield Heading("Side by side", 2)
    yield Paragraph(f"The other setup, {against.session}, is {verdict}.")
    headers = ["this", "other", "change"]
    for kind, pairs in (
        ("category", [*against.categories, against.total]),
        ("section", against.sections[:ROWS]),
        ("tool", against.tools[:ROWS]),
    ):
        name = category_label if kind == "category" else clipped
        if rows := [
            [name(p.name), number(p.tokens), number(p.against_tokens), f"{p.change_tokens:+,}"] for p in pairs
        ]:
            yield table("" if kind == "category" else f"The {kind}s that differ most", [kind, *headers], rows)
