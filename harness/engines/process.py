"""One worker process, seen from outside: calls into it, the memory watchdog, and why it stopped."""

import re
import shutil
import signal
import subprocess
import tempfile
import weakref
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Literal

from harness.engines.machine import out_of_memory_kills
from harness.engines.residency import footprint_bytes
from harness.launch import python_command
from harness.units import format_bytes

WATCH_SECONDS = 0.025
_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|insufficient memory|(failed|unable|attempting) to allocate|cannot allocate|bad_alloc"
    r"|::malloc\]",
    re.IGNORECASE,
)

Outcome = Literal["out_of_memory", "crashed"]


class EngineStopped(Exception):
    """The worker died or was stopped. `detail` is one line, without paths."""

    def __init__(self, outcome: Outcome, detail: str) -> None:
        super().__init__(outcome, detail)
        self.outcome, self.detail = outcome, detail

    def __str__(self) -> str:
        return self.detail


class Process:
    def __init__(self, budget_bytes: int | None) -> None:
        self._budget_bytes = budget_bytes
        # What to add to the footprint to get the model's memory. Unknown until the engine is imported.
        self.adjustment_bytes: int | None = None
        self._stopped: EngineStopped | None = None
        self._kills = out_of_memory_kills()
        self.scratch = Path(tempfile.mkdtemp(prefix="preamble-bench-"))
        self._log = self.scratch / "log"
        self._connection, theirs = Pipe()
        with theirs, self._log.open("wb") as log:
            self._child = subprocess.Popen(
                python_command("harness.engines.child", str(theirs.fileno()), str(self.scratch)),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                # Out of reach of the terminal's Ctrl-C, even before it can ignore it.
                process_group=0,
            )
        self.pid = self._child.pid
        self._end = weakref.finalize(self, _end, self._child, self.scratch)

    def call(self, method: str, *arguments: object) -> tuple[str, Any]:
        """The kind of answer, "ok" or a failure's, and the result or the failure's message."""
        if self._stopped:
            raise self._stopped
        try:
            self._connection.send((method, arguments))
            while not self._connection.poll(WATCH_SECONDS):
                self._watch()
            kind, value = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._died() from None
        except KeyboardInterrupt:
            # Its answer would be taken for the next call's.
            self.stop("crashed", "The worker was interrupted.")
            raise
        if kind == "ok":
            self._watch()
        elif kind == "out_of_memory" or _OUT_OF_MEMORY.search(value):
            raise self.stop("out_of_memory", f"The engine ran out of memory: {one_line(value)}")
        return kind, value

    def _watch(self) -> None:
        if self._budget_bytes is None or self.adjustment_bytes is None:
            return
        used_bytes = footprint_bytes(self.pid) + self.adjustment_bytes
        if used_bytes > self._budget_bytes:
            sizes = f"{format_bytes(used_bytes)}, over the budget of {format_bytes(self._budget_bytes)}"
            raise self.stop("out_of_memory", f"The worker was stopped at {sizes}.")

    def _died(self) -> EngineStopped:
        code = self._child.wait()
        lines = self._log.read_text(errors="replace").splitlines()[-100:] if self._log.exists() else []
        # macOS keeps no count that we can read, and there a kill from outside is nearly always for memory.
        if code == -signal.SIGKILL and (self._kills is None or self._kills != out_of_memory_kills()):
            return self.stop("out_of_memory", "The system killed the worker for lack of memory.")
        if cause := next(filter(_OUT_OF_MEMORY.search, lines), None):
            return self.stop("out_of_memory", f"The engine ran out of memory: {one_line(cause)}")
        how = f"signal {-code}" if code < 0 else f"status {code}"
        errors = [line for line in lines if re.search("error|assert|fail", line, re.IGNORECASE)]
        said = f": {one_line(errors[-1])}" if errors else "."
        return self.stop("crashed", f"The worker ended with {how}{said}")

    def stop(self, outcome: Outcome, detail: str) -> EngineStopped:
        """End the process. Returns what every later call will raise."""
        self._stopped = self._stopped or EngineStopped(outcome, detail)
        self._end()
        self._connection.close()
        return self._stopped


def _end(child: subprocess.Popen[bytes], scratch: Path) -> None:
    child.kill()
    child.communicate()
    shutil.rmtree(scratch, ignore_errors=True)


def one_line(message: str) -> str:
    """An engine's message, fit for results: short, printable, and without paths."""
    line = without_paths(message.strip().partition("\n")[0])
    return "".join(filter(str.isprintable, line))[:200].rstrip(".:")


def without_paths(text: str) -> str:
    """Keeps only the last part of each path."""
    return re.sub(r"(?<![\w/])/(?:[^/\n'\"]+/)+", "", text)
