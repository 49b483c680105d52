"""Listens on loopback until told to stop, and then saves everything."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from harness.errors import UserError
from harness.paths import expanded
from harness.recording.bodies import MAX_BODY_BYTES
from harness.recording.proxy import MAX_HEADER_BYTES, Proxy
from harness.recording.upstream import Upstream
from harness.recording.writer import Writer

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 5
"""Less than the ten seconds after which service managers commonly kill a process."""


def record(upstream_url: str, port: int, out: Path, report: Callable[[str], None]) -> None:
    """Returns after Ctrl-C, SIGTERM or SIGHUP. Raises UserError then if any request was not recorded."""

    def say(message: str) -> None:
        # The terminal may be gone, and the agent's requests must go on.
        with suppress(OSError):
            report(message)

    upstream = Upstream.parse(upstream_url)
    if upstream.is_local and upstream.url.port == port:
        raise UserError(f"Port {port} is the upstream's own. Give the recorder another --port.")
    # By default the writer's thread could keep a request waiting for 5 ms at each of its steps.
    sys.setswitchinterval(0.0001)
    with _listen(port) as listener:
        writer = Writer(expanded(out), say)
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        greeting = f"Listening on {url} for {upstream.name}, recording to {out}. Ctrl-C stops."
        asyncio.run(_serve(listener, upstream, writer, say, greeting))
    summary = f"Recorded {writer.saved} of {writer.given} requests in {out}."
    if writer.saved < writer.given:
        raise UserError(f"{summary} The warnings above say why.")
    say(summary)


def _listen(port: int) -> socket.socket:
    # macOS lets us bind loopback beside a server that listens on every address, and take its requests.
    with socket.socket() as probe:
        probe.settimeout(1)
        if port and probe.connect_ex((LOOPBACK, port)) == 0:
            raise UserError(f"Port {port} is in use. Choose another --port.")
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UserError(f"Cannot listen on port {port}: {cause}. Choose another --port.") from None


async def _serve(
    listener: socket.socket, upstream: Upstream, writer: Writer, say: Callable[[str], None], greeting: str
) -> None:
    stop = _stop_signal()
    proxy = Proxy(upstream, writer.save, say)
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.router.add_route("*", "/{path:.*}", proxy.handle)
    runner = web.AppRunner(
        app,
        handler_cancellation=True,
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
        shutdown_timeout=0.1,
        access_log=None,
        logger=_terse_logger(say),
    )
    await runner.setup()
    site = web.SockSite(runner, listener)
    try:
        await site.start()
        say(greeting)
        await stop.wait()
        stop.clear()
        await site.stop()
        if proxy.in_flight:
            say(f"Waiting up to {GRACE_SECONDS} s for requests in flight. Ctrl-C again cuts them off.")
            waits = [asyncio.create_task(wait) for wait in (asyncio.wait(set(proxy.in_flight)), stop.wait())]
            await asyncio.wait(waits, timeout=GRACE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # This cancels what is left, and each request saves itself as it ends.
        await runner.cleanup()
        await asyncio.gather(*proxy.in_flight, return_exceptions=True)
        await proxy.session.close()
        # Still inside the loop, whose signal handlers keep a further Ctrl-C from interrupting a write.
        writer.finish()


def _stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def _terse_logger(say: Callable[[str], None]) -> logging.Logger:
    """aiohttp's own log quotes a malformed request, credentials and all."""

    def report(entry: logging.LogRecord) -> bool:
        error = entry.exc_info[1] if entry.exc_info else None
        say(f"Warning: A request could not be handled ({type(error).__name__}).")
        return False

    logger = logging.Logger(__name__, logging.ERROR)
    logger.addFilter(report)
    return logger
