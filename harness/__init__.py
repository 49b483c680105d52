"""Replays recorded agent sessions on local models and reports what their context costs.

The names here are the Python interface, which docs/python.md describes. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from harness.errors import UserError

__all__ = [
    "AuditResult",
    "Message",
    "Request",
    "Results",
    "Session",
    "UserError",
    "audit_sessions",
    "compare_runs",
    "load_results",
    "load_sessions",
    "run_scenario",
    "write_report",
]

if TYPE_CHECKING:
    from harness.api import (
        AuditResult,
        Message,
        Request,
        Results,
        Session,
        audit_sessions,
        compare_runs,
        load_results,
        load_sessions,
        run_scenario,
        write_report,
    )
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("harness.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
