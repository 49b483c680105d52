"""The process of a server on this machine, and the memory that it holds."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import PurePath

import psutil

from harness.engines import machine
from harness.engines.residency import footprint_bytes

_SAMPLE_SECONDS = 0.1
_SETTINGS = ("OLLAMA_", "LLAMA_ARG_", "OMLX_")


class ServerProcess:
    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self.arguments = [part for argument in process.cmdline() for part in _parts(argument)]
        self._variables: dict[str, str] = {}
        with suppress(psutil.Error):
            self._variables = process.environ()

    def option(self, name: str) -> str | None:
        return next((value for flag, value in pairwise(self.arguments) if flag == name), None)

    @property
    def options(self) -> list[str]:
        """Its command line and the variables that configure it, without any key."""
        variables = [(n, f"{n}={v}") for n, v in sorted(self._variables.items()) if n.startswith(_SETTINGS)]
        return [value for name, value in (*pairwise(self.arguments), *variables) if "key" not in name.lower()]


@contextmanager
def watched(server: ServerProcess | None) -> Iterator[list[int]]:
    """Samples of its memory in bytes, taken until the block ends. There are none if it is unknown or gone."""
    samples: list[int] = []
    family: list[psutil.Process] = []
    done = threading.Event()
    with suppress(psutil.Error):
        # Ollama, and llama-server as a router, run the model in a child.
        family = [server.process, *server.process.children(recursive=True)] if server else []

    def watch() -> None:
        last = False
        while family and not last:
            last = done.wait(_SAMPLE_SECONDS)
            with suppress(psutil.Error):
                samples.append(sum(map(_held_bytes, family)))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def find_process(port: int | None, program: str) -> ServerProcess | None:
    # Asked of each process, since on macOS the list of all connections needs root.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if re.search(program, _program_of(process.cmdline()), re.IGNORECASE) and any(
                each.status == psutil.CONN_LISTEN and each.laddr[1:2] == (port,)
                for each in process.net_connections("tcp")
            ):
                return ServerProcess(process)
    return None


def _program_of(arguments: list[str]) -> str:
    """Only Python's arguments name a program. Those of a tunnel may name a host that is called ollama."""
    name = PurePath(arguments[0]).name if arguments else ""
    return " ".join(arguments[1:4]) if name.lower().startswith("python") else name


def _parts(argument: str) -> list[str]:
    return argument.split("=", 1) if argument.startswith("--") else [argument]


def _held_bytes(process: psutil.Process) -> int:
    # On a Mac the resident size can miss Metal's buffers, and the footprint misses mapped weights.
    return max(int(process.memory_info().rss), footprint_bytes(process.pid) if machine.is_mac() else 0)
