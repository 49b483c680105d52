"""An audit's findings as data frames, for Python and for the page's CSV files."""

from collections.abc import Iterable, Mapping
from typing import Any, get_type_hints

import pandas as pd

from harness.audit.at_rest import STAND_IN
from harness.audit.cuts import Cut
from harness.audit.findings import Audit
from harness.audit.tools import ToolCost
from harness.results.frames import nullable


def audit_frames(found: Audit) -> dict[str, pd.DataFrame]:
    # With no recorded usage to size it from, a stand-in's size is only that of our placeholder.
    unknown = {STAND_IN: None} if found.window.free_tokens is None else {}
    categories = {**found.preamble.categories, **unknown}
    return {
        "categories": _frame(
            ({"category": name, "tokens": tokens} for name, tokens in categories.items()),
            {"category": str, "tokens": int},
        ),
        "tools": _frame(map(vars, found.tools), get_type_hints(ToolCost)),
        "cuts": _frame(map(vars, found.cuts), get_type_hints(Cut)),
        "requests": _frame(
            (row for session in found.sessions for row in session.rows()),
            {"session": str, "request": int, "prompt_tokens": int, "shared_tokens": int},
        ),
    }


def _frame(records: Iterable[Mapping[str, Any]], hints: dict[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(list(records), columns=list(hints))
    return pd.DataFrame({name: nullable(frame[name], hint) for name, hint in hints.items()})
