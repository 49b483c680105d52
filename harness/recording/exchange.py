"""One request with its response, and the line that records them."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from harness.jsonfiles import MAX_VALUE_CHARACTERS
from harness.jsontext import MAX_DEPTH, embedded_json
from harness.recording.bodies import Body, UnreadableError
from harness.recording.credentials import Credentials
from harness.sessions.bodies import RECORDING_VERSION

_EVENT = re.compile(r"^(data|event):", re.M)
_LAST_EVENT = re.compile(
    r'\ndata: ?\[DONE\]|"finish_reason": ?"\w'
    r'|"type": ?"(message_stop|response\.(completed|incomplete|failed))"'
)


@dataclass
class Exchange:
    path: str
    request: Body
    headers: list[tuple[str, str]] = field(repr=False)
    raw_query: str = field(repr=False)
    """Kept, like the headers, only to know which credentials to look for."""
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    status: int | None = None
    response: Body = field(default_factory=Body)
    complete: bool | None = None
    """None where only the body can tell: the agent hung up, or the server ends a body by closing."""


def line_of(exchange: Exchange, warn: Callable[[str], None]) -> str:
    """Raises UnreadableError if the request cannot be recorded. A response that cannot be is null."""
    try:
        line = _line(exchange, warn)
    except RecursionError:
        line = ""
    # One line that the reader refuses would cost the whole recording.
    if len(line) >= MAX_VALUE_CHARACTERS or embedded_json(line) is None:
        raise UnreadableError(f"is too large, or nested over {MAX_DEPTH} levels deep")
    return line


def _line(exchange: Exchange, warn: Callable[[str], None]) -> str:
    credentials = Credentials(exchange.headers, exchange.raw_query)
    request = _json(exchange.request.text())
    if not isinstance(request, dict):
        raise UnreadableError("is not a JSON object")
    request = credentials.without_fields(request)
    try:
        response, is_whole = _response(exchange, credentials)
    except UnreadableError as error:
        warn(f"The response to {exchange.path} is recorded as null: its body {error}.")
        response, is_whole = None, False
    record = {
        "format_version": RECORDING_VERSION,
        "time": exchange.time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "path": exchange.path,
        "request": request,
        "status": exchange.status,
        "response": response,
        "complete": is_whole,
    }
    # ASCII only, so that a line that is cut off never ends inside a character.
    line = json.dumps(record, separators=(",", ":"))
    clean = credentials.without_long_keys(line)
    if clean != line:
        warn(f"A key was in the text of {exchange.path}, and is replaced in the recording.")
    return clean


def _response(exchange: Exchange, credentials: Credentials) -> tuple[Any, bool]:
    text = exchange.response.text()
    value = _json(text)
    if isinstance(value, dict | list):
        value, looks_whole = credentials.without_fields(value), True
    elif _EVENT.search(text):
        value = credentials.clean_stream(text)
        last = _LAST_EVENT.search(text)
        looks_whole = bool(last and "\n" in text[last.end() :])
    else:
        value, looks_whole = None, False
    if (exchange.status or 0) >= 300:
        value = credentials.masked(value)
    return value, looks_whole if exchange.complete is None else exchange.complete


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except ValueError:
        return None
