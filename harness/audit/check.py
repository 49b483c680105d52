"""Preambles against limits, and against a saved audit."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from harness.audit.as_json import FORMAT_VERSION
from harness.audit.at_rest import AtRest, Part
from harness.audit.counting import Basis, Counting
from harness.audit.limits import Bound, Limit, Unit, read_limits, spelt_plainly
from harness.audit.newest import newest_recorded
from harness.errors import UserError
from harness.jsonfiles import JsonFile
from harness.sessions.reading import read_preamble
from harness.tools.reading import read_tools

Status = Literal["fine", "warning", "alert"]
EXIT_CODES = {"fine": 0, "warning": 1, "alert": 2}
Sizes = dict[tuple[str, str], Counter[str]]
"""By scope and name, then by unit."""


@dataclass(frozen=True)
class CheckOptions:
    paths: Sequence[Path]
    limits: Path
    since: Path | None = None
    model: str | None = None
    chat_template: Path | None = None
    preamble: Path | None = None
    tools: Path | None = None


@dataclass(frozen=True)
class Verdict:
    session: str
    scope: str
    name: str
    growth: bool
    amount: float
    """Infinite for the growth, in %, of something new."""
    unit: Unit
    warning: float | None
    alert: float | None

    @property
    def status(self) -> Status:
        if self.alert is not None and self.amount > self.alert:
            return "alert"
        return "warning" if self.warning is not None and self.amount > self.warning else "fine"


@dataclass(frozen=True)
class Checked:
    basis: Basis
    verdicts: list[Verdict]
    unmatched: list[Limit]
    sections: list[str]
    """The names that a limit could have matched."""

    @property
    def status(self) -> Status:
        return max((verdict.status for verdict in self.verdicts), key=EXIT_CODES.__getitem__, default="fine")

    def require_matches(self) -> None:
        if self.unmatched:
            names = ", ".join(f"{limit.scope} {limit.pattern}" for limit in self.unmatched)
            raise UserError(
                f"Nothing matches the limit on {names}. The sections are {', '.join(self.sections)}. "
                "Correct the name, or add optional = true."
            )


def run_check(options: CheckOptions, warn: Callable[[str], None]) -> Checked:
    limits = read_limits(options.limits)
    growth = [bound for limit in limits for bound in limit.bounds if bound.growth]
    if growth and not options.since:
        raise UserError(f"{options.limits} limits growth. Give --since a file saved from `audit --json`.")
    if options.since and not growth:
        raise UserError(f"{options.limits} does not limit growth. Add growth_alert, or leave out --since.")
    given = read_preamble(options.preamble) if options.preamble else None
    tools = read_tools(options.tools) if options.tools else ()
    counting = Counting(options.model, options.chat_template)
    before = _saved_sizes(options.since, counting.basis, growth) if options.since else {}
    verdicts: list[Verdict] = []
    matched, sections, sent = set(), set(), set()
    for path in options.paths:
        newest = newest_recorded(path, given, warn)
        at_rest = AtRest.of(newest, counting.renderer(newest.thinks))
        counting.note_rendered(at_rest.total_tokens)
        sections |= {part.name for part in at_rest.sections}
        sent |= {part.name for part in at_rest.tools}
        for (scope, name), now in _sizes(at_rest.sections, at_rest.tools).items():
            for limit in limits:
                if limit.scope == scope and fnmatchcase(spelt_plainly(name), limit.pattern):
                    matched.add(limit)
                    verdicts += _verdicts(
                        newest.session, name, limit, now, before.get((scope, name), Counter())
                    )
    if unsent := sum(tool.name not in sent for tool in tools):
        warn(f"{unsent:,} tool(s) from --tools are not in the preamble, and do not count.")
    unmatched = [limit for limit in limits if limit not in matched and not limit.optional]
    return Checked(counting.basis, verdicts, unmatched, sorted(sections))


def _sizes(sections: Sequence[Part], tools: Sequence[Part]) -> Sizes:
    sizes: Sizes = {}
    for scope, parts in (("section", sections), ("tool", tools)):
        for part in parts:
            for key in (("total", "total"), ("category", part.category), (scope, part.name)):
                sizes.setdefault(key, Counter()).update(tokens=part.tokens, bytes=part.bytes)
    scopes = ["total", "category", "section", "tool"]
    return dict(sorted(sizes.items(), key=lambda item: scopes.index(item[0][0])))


def _verdicts(
    session: str, name: str, limit: Limit, now: Counter[str], before: Counter[str]
) -> Iterator[Verdict]:
    for growth, unit in dict.fromkeys((bound.growth, bound.unit) for bound in limit.bounds):
        amount: float
        if unit != "%":
            amount = now[unit] - (before[unit] if growth else 0)
        elif before["tokens"]:
            amount = 100 * (now["tokens"] - before["tokens"]) / before["tokens"]
        else:
            amount = math.inf if now["tokens"] else 0
        levels = {b.level: b.amount for b in limit.bounds if (b.growth, b.unit) == (growth, unit)}
        yield Verdict(
            session, limit.scope, name, growth, amount, unit, levels.get("warning"), levels.get("alert")
        )


def _saved_sizes(path: Path, basis: Basis, growth: Sequence[Bound]) -> Sizes:
    try:
        (saved,) = JsonFile(path)
        if saved["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was saved by a newer release. Upgrade preamble-bench.")
        if saved["preamble"]["inferred"]:
            raise UserError(f"{path} is an audit of a stand-in preamble. Save one of a recorded preamble.")
        sizes = _sizes(_parts(saved["preamble"]["sections"]), _parts(saved["tools"]))
        was, now = (
            {key: fields[key] for key in ("name", "template")} for fields in (saved["model"], asdict(basis))
        )
        if sizes["total", "total"]["tokens"] != saved["preamble"]["total_tokens"]:
            raise ValueError
        # The quant has no bearing on the tokenizer.
        same_tokenizer = was["name"].partition(":")[0] == now["name"].partition(":")[0]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f"{path} is not a saved audit. Save one with `audit --json`.") from None
    if was["template"] != now["template"] or not (same_tokenizer or all(b.unit == "bytes" for b in growth)):
        raise UserError(
            f"{path} was counted with {was['name']} and the {was['template']} template. "
            "Give the same --model and --chat-template, or save the audit again."
        )
    return sizes


def _parts(records: list[dict[str, Any]]) -> list[Part]:
    return [Part(record["name"], record["category"], record["tokens"], record["bytes"]) for record in records]
