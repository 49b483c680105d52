"""An audit as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict, is_dataclass
from typing import Any

from harness.audit.findings import Audit

FORMAT_VERSION = 1


def json_chunks(audit: Audit) -> Iterator[str]:
    document = {"format_version": FORMAT_VERSION} | vars(audit)
    # The tools are listed once, at the top.
    document["preamble"] = {key: value for key, value in vars(audit.preamble).items() if key != "tools"}
    document["sessions"] = [
        {
            "name": session.name,
            "requests": len(session.prompt_tokens),
            "preamble_inferred": session.preamble_inferred,
            "peak_tokens": session.peak_tokens,
            "crowded_request": session.first_over(audit.window.crowded_tokens),
        }
        for session in audit.sessions
    ]
    document["requests"] = [row for session in audit.sessions for row in session.rows()]
    return json.JSONEncoder(indent=2, default=_fields, allow_nan=False).iterencode(document)


def _fields(finding: Any) -> dict[str, Any]:
    if not is_dataclass(finding) or isinstance(finding, type):
        raise TypeError(f"{type(finding)} is not a finding")
    return asdict(finding)
