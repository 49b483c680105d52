"""The Python interface. Users import these names from `harness` itself."""

from harness.api.auditing import AuditResult, audit_sessions, load_sessions
from harness.api.running import run_scenario
from harness.api.tables import Results, compare_runs, load_results, write_report
from harness.sessions.model import Message, Request, Session

__all__ = [
    "AuditResult",
    "Message",
    "Request",
    "Results",
    "Session",
    "audit_sessions",
    "compare_runs",
    "load_results",
    "load_sessions",
    "run_scenario",
    "write_report",
]
