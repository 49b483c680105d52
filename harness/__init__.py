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
    from harness.api.auditing import AuditResult, audit_sessions, load_sessions
    from harness.api.running import run_scenario
    from harness.api.tables import Results, compare_runs, load_results, write_report
    from harness.sessions.model import Message, Request, Session
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        homes = ("api.tables", "api.running", "api.auditing", "sessions.model")
        modules = (import_module(f"harness.{home}") for home in homes)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
