"""Talks to the address that the user named, and to no other: no redirects and no proxies."""

import json
import math
import os
import re
import ssl
import time
from collections.abc import Generator
from typing import Literal

import httpx

from harness.errors import UserError
from harness.jsontext import embedded_json, encodable
from harness.jsonvalues import Json, as_object, as_text
from harness.recording.upstream import Upstream

KEY_VARIABLE = "PREAMBLE_BENCH_API_KEY"
MAX_RESPONSE_BYTES = 256 * 2**20
_CONNECT_SECONDS, _QUESTION_SECONDS = 10, 30
_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|prompt (is )?too long|maximum context length"
    r"|(exceeds|greater than|longer than) the (available )?context|context the overflows",
    re.IGNORECASE,
)
_UNPARSED = re.compile(r"failed to parse input|parsing tool call|not match the expected .* format", re.I)

Failure = Literal["overflow", "timeout", "unreachable", "disconnected", "server_error"]


class ServerFailed(UserError):
    """The message is for the terminal only, since what a server says may quote the session."""

    def __init__(self, outcome: Failure, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.outcome, self.status = outcome, status


class UnparsedReply(ServerFailed):
    """The model wrote something that the server's own parser gave up on."""


class Client:
    def __init__(self, url: str, timeout_seconds: float) -> None:
        try:
            self.address = Upstream.parse(url)
        except UserError:
            raise UserError(
                "That is not a server URL. Write it like http://127.0.0.1:8080/v1#name."
            ) from None
        self._timeout_seconds = timeout_seconds
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{KEY_VARIABLE} has characters that cannot be sent. Set it to the key alone.")
        authorization = f"Bearer {self._key}" if self._key else self.address.authorization
        self._http = httpx.Client(
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"}
            | ({"Authorization": authorization} if authorization else {}),
            trust_env=False,
            verify=ssl.create_default_context(),
            # llama-server closes a connection after a stream without saying so.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def get(self, path: str, query: str = "") -> Json:
        """Empty if the answer is not a JSON object."""
        return _object(b"".join(self._lines(path, None, _QUESTION_SECONDS, query)))

    def find(self, path: str, query: str = "") -> Json:
        """For a path that this server may not have."""
        try:
            return self.get(path, query)
        except ServerFailed as failure:
            if failure.status is None:
                raise
            return {}

    def post(self, path: str, body: Json) -> Json:
        return _object(b"".join(self._lines(path, body, math.inf)))

    def events(self, path: str, body: Json, limit_seconds: float) -> Generator[Json]:
        """The objects of a stream, sent as server-sent events or one a line. Comments are passed over."""
        for line in self._lines(path, body, limit_seconds):
            field, _, rest = line.partition(b":")
            event = _object(rest if field in (b"data", b"error") else line)
            if field == b"error" or event.get("error"):
                raise self._refusal(None, json.dumps(event))
            if event:
                yield event

    def _lines(self, path: str, body: Json | None, limit_seconds: float, query: str = "") -> Generator[bytes]:
        limit_seconds = min(limit_seconds, self._timeout_seconds)
        name, deadline = self.address.name, time.monotonic() + limit_seconds
        try:
            with self._http.stream(
                "GET" if body is None else "POST",
                str(self.address.url_for(path, query)),
                content=None if body is None else encodable(json.dumps(body, ensure_ascii=False)).encode(),
                timeout=httpx.Timeout(limit_seconds, connect=min(_CONNECT_SECONDS, limit_seconds)),
            ) as response:
                lines = _split(response, deadline)
                if not response.is_success:
                    raise self._refusal(response.status_code, b"".join(lines).decode(errors="replace"))
                yield from lines
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            message = f"Cannot connect to {name} ({error}). Start the server, or check its address."
            raise ServerFailed("unreachable", message) from None
        except httpx.TimeoutException:
            message = f"{name} did not answer within {limit_seconds:g} s. Restart it, or raise --timeout."
            raise ServerFailed("timeout", message) from None
        except httpx.RequestError:
            raise self.cut_short() from None

    def cut_short(self) -> ServerFailed:
        return ServerFailed(
            "disconnected", f"{self.address.name} broke off its answer. See the server's log."
        )

    def _refusal(self, status: int | None, body: str) -> ServerFailed:
        name = self.address.name
        if status in (401, 403):
            remedy = f"Put its key in {KEY_VARIABLE}."
            return ServerFailed("server_error", f"{name} refused us (status {status}). {remedy}", status)
        if status and 300 <= status < 400:
            message = f"{name} redirects elsewhere, and we do not follow. Name the server itself."
            return ServerFailed("server_error", message, status)
        error = as_object(embedded_json(body)).get("error")
        said = as_text(error) or as_text(as_object(error).get("message")) or body
        said = " ".join((said.replace(self._key, "[key]") if self._key else said).split())[:200]
        message = f"{name} answered with {f'status {status}' if status else 'an error'}: {said!r}."
        kind = UnparsedReply if _UNPARSED.search(said) else ServerFailed
        return kind("overflow" if _OVERFLOW.search(body) else "server_error", message, status)


def _split(response: httpx.Response, deadline: float) -> Generator[bytes]:
    """The library's own lines also end at characters that JSON strings may hold, such as U+2028."""
    pending = bytearray()
    for chunk in response.iter_bytes():
        # Keep-alives would otherwise put off the time-out for ever.
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
        if response.num_bytes_downloaded > MAX_RESPONSE_BYTES:
            raise ServerFailed("server_error", "The server's answer is over 256 MiB. Check its address.")
        pending += chunk
        if b"\n" in chunk:
            *whole, pending = pending.split(b"\n")
            yield from map(bytes, whole)
    yield bytes(pending)


def _object(data: bytes) -> Json:
    return as_object(embedded_json(data.decode(errors="replace")))
