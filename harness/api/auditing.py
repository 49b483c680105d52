"""Loading sessions and auditing them."""

import json
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api.arguments import OnePath, Paths, Size, as_path, as_paths, as_size, as_text
from harness.sessions.model import Session
from harness.units import parse_tokens, printable

if TYPE_CHECKING:
    import pandas as pd

    from harness.audit.findings import Audit, Options


def load_sessions(paths: Paths, *, preamble: OnePath | None = None) -> list[Session]:
    """Every session in these files and folders. A file can hold several, such as those of sub-agents.

    `preamble` is a captured request, for agents that don't record theirs.
    """
    from harness.sessions.reading import read_preamble, read_sessions

    given = None if preamble is None else read_preamble(as_path(preamble))
    return read_sessions(as_paths(paths, "sessions"), given, _warn)


def audit_sessions(
    paths: Paths,
    *,
    model: OnePath | None = None,
    window: Size | None = None,
    reserve: Size | None = None,
    chat_template: OnePath | None = None,
    preamble: OnePath | None = None,
    tools: OnePath | None = None,
    against: OnePath | None = None,
    profile: OnePath | None = None,
    input_price: float | None = None,
    cached_price: float | None = None,
) -> "AuditResult":
    """Where the context of these session files or folders goes, and what to cut. Needs no weights.

    The keywords are the options of `preamble-bench audit`.
    """
    from harness.audit.run import run_audit

    options = audit_options(
        paths, model=model, window=window, reserve=reserve, chat_template=chat_template, preamble=preamble,
        tools=tools, against=against, profile=profile, input_price=input_price, cached_price=cached_price,
    )  # fmt: skip
    return AuditResult(run_audit(options, _warn))


def audit_options(
    paths: Paths,
    *,
    model: OnePath | None,
    window: Size | None,
    reserve: Size | None,
    chat_template: OnePath | None,
    preamble: OnePath | None,
    tools: OnePath | None,
    against: OnePath | None,
    profile: OnePath | None,
    input_price: float | None,
    cached_price: float | None,
) -> "Options":
    """Checks and converts them, for the command too."""
    from harness.audit.findings import Options
    from harness.audit.pricing import Prices

    return Options(
        paths=as_paths(paths, "sessions"),
        model=None if model is None else as_text(model),
        window_tokens=as_size(window, parse_tokens),
        reserve_tokens=as_size(reserve, parse_tokens),
        chat_template=as_path(chat_template),
        preamble=as_path(preamble),
        tools=as_path(tools),
        against=as_path(against),
        profile=as_path(profile),
        prices=Prices.of(input_price, cached_price),
    )


def _warn(message: str) -> None:
    warnings.warn(printable(message), stacklevel=2)


class AuditResult:
    """What an audit found. Printing it gives the command's text."""

    def __init__(self, found: "Audit") -> None:
        self._found = found

    def __str__(self) -> str:
        from harness.audit.display.report import report

        return report(self._found)

    def __repr__(self) -> str:
        found = self._found
        return f"<AuditResult: {found.preamble.total_tokens:,} preamble tokens, {len(found.cuts)} cut(s)>"

    @cached_property
    def data(self) -> dict[str, Any]:
        """What `audit --json` prints."""
        from harness.audit.as_json import json_chunks

        return dict(json.loads("".join(json_chunks(self._found))))

    @cached_property
    def _frames(self) -> "dict[str, pd.DataFrame]":
        from harness.audit.frames import audit_frames

        return audit_frames(self._found)

    @property
    def categories(self) -> "pd.DataFrame":
        """The preamble's tokens by category. A stand-in that no recorded usage could size is NA."""
        return self._frames["categories"]

    @property
    def tools(self) -> "pd.DataFrame":
        """A row for each tool, the largest first."""
        return self._frames["tools"]

    @property
    def cuts(self) -> "pd.DataFrame":
        """A row for each cut, with what it would save."""
        return self._frames["cuts"]

    @property
    def requests(self) -> "pd.DataFrame":
        """A row for each request, with its size and what it shares with the one before."""
        return self._frames["requests"]

    def write_page(self, out: OnePath) -> Path:
        """Writes what `audit --out` does into that folder, and returns the folder."""
        from harness.audit.display.page import write_audit_page

        write_audit_page(self._found, folder := as_path(out))
        return folder
