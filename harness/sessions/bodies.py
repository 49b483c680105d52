"""A logged request and its response, in whichever API, as chat messages."""

import re
from collections import Counter

from harness.errors import UserError
from harness.jsontext import embedded_json
from harness.jsonvalues import Json, as_object, as_objects, as_text, dig
from harness.sessions import anthropic, responses
from harness.sessions.outcome import Outcome, chat_outcome, chunks_of

RECORDING_VERSION = 1
"""The `format_version` that `record` writes, and the newest that can be read."""

_NOT_SETTINGS = {"messages", "tools", "functions", "api_key", "headers", "extra_headers"}
_SHARED_SETTINGS = {"model": "model", "stream": "stream", "temperature": "temperature", "top_p": "top_p"}
_SHARED_SETTINGS |= {"max_tokens": "max_tokens", "max_output_tokens": "max_tokens"}
# Their bodies look like requests, but no model replies to them.
_NOT_A_TURN = re.compile(r"/(count_tokens|input_tokens|compact|embeddings|tokenize|apply-template)/?(\?|$)")


def body_of(record: Json) -> Json:
    """The request body in a record, which may be the record itself."""
    request = as_object(record.get("request")) or record
    body = request.get("body", request)
    return as_object(embedded_json(body) if isinstance(body, str) else body)


def is_request(record: Json) -> bool:
    version = record.get("format_version")
    if (
        isinstance(version, int)
        and version > RECORDING_VERSION
        and record.keys() & {"request", "path", "time"}
    ):
        raise UserError(
            f"It is a recording in format {version}, and this version reads format {RECORDING_VERSION}. "
            "Upgrade preamble-bench."
        )
    body = body_of(record)
    has_roles = any(
        "role" in message and "parts" not in message for message in as_objects(body.get("messages"))
    )
    is_turn = not _NOT_A_TURN.search(_path(record))
    return is_turn and (has_roles or body.get("messages") == [] or _is_responses(record))


def _path(record: Json) -> str:
    return as_text(record.get("path") or dig(record, "request", "path"))


def _is_responses(record: Json) -> bool:
    body = body_of(record)
    return responses.is_body(body) or ("input" in body and "/responses" in _path(record))


class ChatBodies:
    """Reads one log's records in order, since a Responses request can leave its history to the server."""

    def __init__(self, gaps: Counter[str]) -> None:
        self._gaps = gaps
        self._stored: dict[str, list[Json]] = {}

    def read(self, record: Json) -> tuple[list[Json], Json, Outcome]:
        """The messages, the other settings and the outcome. A chat body gives its own list of messages."""
        body, chunks = body_of(record), chunks_of(record.get("response"))
        outcome = responses.outcome(chunks) or anthropic.outcome(chunks) or chat_outcome(chunks)
        settings = {name: body[key] for key, name in _SHARED_SETTINGS.items() if key in body}
        if _is_responses(record):
            return self._responses_messages(body, outcome), settings, outcome
        if anthropic.is_body(body) or re.search(r"/messages/?(\?|$)", _path(record)):
            return anthropic.chat_messages(body), settings, outcome
        # A completion log mixes its own bookkeeping with the body.
        is_mixed = "response" in body or "kwargs" in body
        keys = body.keys() & {"model"} if is_mixed else [key for key in body if key not in _NOT_SETTINGS]
        return body["messages"], {key: body[key] for key in keys}, outcome

    def _responses_messages(self, body: Json, outcome: Outcome) -> list[Json]:
        previous = as_text(body.get("previous_response_id"))
        if previous and previous not in self._stored:
            self._gaps["earlier response(s) that only the server holds"] += 1
        messages = self._stored.get(previous, []) + responses.chat_messages(body)
        if outcome.response_id and outcome.reply and body.get("store") is not False:
            self._stored[outcome.response_id] = [*messages, outcome.reply]
        instructions = as_text(body.get("instructions"))
        return [{"role": "system", "content": instructions}, *messages] if instructions else messages
