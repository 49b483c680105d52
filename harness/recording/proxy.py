"""Passes one request to the upstream and its response back."""

import asyncio
from collections.abc import Callable

from aiohttp import (
    ClientConnectorError,
    ClientError,
    ClientResponse,
    ClientSession,
    ClientTimeout,
    DummyCookieJar,
    TCPConnector,
    web,
)
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from harness.recording.bodies import ENCODINGS, MAX_BODY_BYTES, Body
from harness.recording.exchange import Exchange
from harness.recording.upstream import Upstream, endpoint_of, is_this_machine

MAX_HEADER_BYTES = 2**16
_ONE_CONNECTION = (
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
)


class Proxy:
    def __init__(
        self, upstream: Upstream, save: Callable[[Exchange], None], say: Callable[[str], None]
    ) -> None:
        self._upstream = upstream
        self._save = save
        self._say = say
        self.in_flight: set[asyncio.Task[None]] = set()
        self.session = ClientSession(
            # A local server may close an idle connection just as it is reused, and a new one is cheap.
            connector=TCPConnector(limit=0, force_close=upstream.is_local),
            # A cold prefill can be silent for many minutes.
            timeout=ClientTimeout(total=None),
            proxy=upstream.proxy(),
            cookie_jar=DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=MAX_HEADER_BYTES,
        )

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Cancelled when the agent hangs up, which closes the connection to the upstream too."""
        if _is_from_page(request):
            return self._error(403, "Refused a request from a web page, or for a host that is not 127.0.0.1.")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return self._error(426, "WebSockets cannot be recorded. Have the agent use HTTP.")
        if task := asyncio.current_task():
            self.in_flight.add(task)
            task.add_done_callback(self.in_flight.discard)
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return self._error(413, f"The request is over {MAX_BODY_BYTES >> 20} MiB. Send it directly.")
        endpoint = endpoint_of(request.method, request.path)
        url = self._upstream.url_for(request.rel_url.raw_path, request.rel_url.raw_query_string)
        headers = self._headers_for(request, is_recorded=bool(endpoint))
        exchange = Exchange(
            endpoint or "",
            Body(headers.get("Content-Encoding", "")),
            [*request.headers.items(), *headers.items()],
            url.raw_query_string,
        )
        exchange.request.add(body)
        try:
            async with self.session.request(
                request.method, url, headers=headers, data=body or None, allow_redirects=False
            ) as answer:
                return await self._relay(request, answer, exchange)
        except (ClientError, HttpProcessingError) as error:
            # The text of other errors can hold the URL, query and all.
            cause = error.strerror if isinstance(error, ClientConnectorError) else None
            return self._error(
                502,
                f"No answer from {self._upstream.name} ({cause or type(error).__name__}). "
                "Check --upstream, and that the server is running.",
            )
        finally:
            if endpoint:
                self._save(exchange)

    def _headers_for(self, request: web.Request, is_recorded: bool) -> CIMultiDict[str]:
        headers = _end_to_end(request.headers)
        if authorization := self._upstream.authorization:
            headers["Authorization"] = authorization
        if is_recorded and (offers := headers.get("Accept-Encoding")):
            readable = [o for o in offers.split(",") if o.partition(";")[0].strip().lower() in ENCODINGS]
            headers["Accept-Encoding"] = ",".join(readable).strip() or "identity"
        return headers

    async def _relay(
        self, request: web.Request, answer: ClientResponse, exchange: Exchange
    ) -> web.StreamResponse:
        exchange.status = answer.status
        exchange.response.encoding = answer.headers.get("Content-Encoding", "")
        response = web.StreamResponse(status=answer.status, headers=_end_to_end(answer.headers))
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                exchange.response.add(chunk)
                await response.write(chunk)
        except (ClientError, HttpProcessingError, ConnectionError):
            if request.transport and not request.transport.is_closing():
                exchange.complete = False
                self._say(f"Warning: {self._upstream.name} broke off in the middle of a response.")
                # Ending the response in the usual way would pass half a reply off as a whole one.
                request.transport.close()
        else:
            if "Content-Length" in answer.headers or "Transfer-Encoding" in answer.headers:
                exchange.complete = True
        return response

    def _error(self, status: int, message: str) -> web.Response:
        self._say(f"Warning: {message}")
        # Clients of all three APIs show error.message.
        error = {"type": "recorder_error", "message": f"preamble-bench record: {message}"}
        return web.json_response({"type": "error", "error": error}, status=status)


def _end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    dropped = {*_ONE_CONNECTION, *headers.get("Connection", "").lower().replace(",", " ").split()}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def _is_from_page(request: web.Request) -> bool:
    """A page whose own name resolves to this machine sends no Origin, but its Host gives it away."""
    # Not Sec-Fetch-Mode, which Node's fetch sends too.
    if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
        return True
    try:
        return not is_this_machine(URL(f"//{request.headers.get('Host', '')}").host or "")
    except ValueError:
        return True
