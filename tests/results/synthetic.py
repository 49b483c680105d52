"""Synthetic rows, with defaults for every field that a test does not care about."""

from harness.results.rows import CellRow, CheckRow, ChoiceRow, RecallRow, RequestRow

PLACE = {"model": "m", "session": "s", "condition": {}}


def cell(**fields):
    return CellRow(**PLACE | {"outcome": "ok", "window_tokens": 8192, "preamble_inferred": False} | fields)


def request(**fields):
    defaults = {"request": 0, "kind": "turn", "repeat": 0, "outcome": "ok", "preamble_inferred": False}
    tokens = {"prompt_tokens": 1000, "preamble_tokens": 500, "reply_tokens": 20}
    return RequestRow(**PLACE | defaults | tokens | fields)


def check(**fields):
    defaults = {"request": 0, "kind": "turn", "prompt_tokens": 1000, "reused_tokens": 0}
    return CheckRow(**PLACE | defaults | fields)


def choice(**fields):
    defaults = {"decision": "s#0", "preamble_inferred": False, "prompt_tokens": 1000, "tools_offered": 4}
    return ChoiceRow(
        **PLACE | defaults | {"expected": ["read"], "chosen": "read", "outcome": "exact"} | fields
    )


def recall(**fields):
    defaults = {"probe": "goal 0", "planted_in": "goal", "planted_request": 0, "in_prompt": True}
    sizes = {"preamble_inferred": False, "prompt_tokens": 1000}
    return RecallRow(**PLACE | defaults | sizes | {"outcome": "recalled"} | fields)
