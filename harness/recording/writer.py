"""Saves exchanges on a thread of its own, so that neither a slow disk nor a failure reaches the agent."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.errors import UserError
from harness.recording.bodies import UnreadableError
from harness.recording.exchange import Exchange, line_of
from harness.recording.file import append


class Writer:
    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        """Checks or makes the file at once, so that a wrong name is refused before any request."""
        append(path, "")
        self._path = path
        self._say = say
        self._thread = ThreadPoolExecutor(max_workers=1)
        self.given = 0
        self.saved = 0

    def save(self, exchange: Exchange) -> None:
        self.given += 1
        self._thread.submit(self._write, exchange)

    def finish(self) -> None:
        self._thread.shutdown()

    def _write(self, exchange: Exchange) -> None:
        try:
            append(self._path, line_of(exchange, self._warn) + "\n")
        except UnreadableError as error:
            self._warn(f"A request to {exchange.path} was not recorded: its body {error}.")
        except UserError as error:
            self._warn(f"A request to {exchange.path} was not recorded. {error}")
        except Exception as error:
            # The thread pool would swallow it, and its text could quote the request.
            self._warn(f"A request to {exchange.path} was not recorded ({type(error).__name__}).")
        else:
            self.saved += 1
            self._say(f"{self.saved}: {exchange.path} {exchange.status or 'no response'}")

    def _warn(self, message: str) -> None:
        self._say(f"Warning: {message}")
