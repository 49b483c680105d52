"""The worker process's main loop. Its arguments are a socket's descriptor and its scratch folder."""

import os
import shutil
import signal
import sys
import threading
from multiprocessing.connection import Connection


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection, scratch = Connection(int(sys.argv[1])), sys.argv[2]
    threading.Thread(target=_follow_parent, args=(scratch,), daemon=True).start()
    try:
        _serve(connection)
    except (EOFError, ConnectionError):
        _leave(scratch)


def _serve(connection: Connection) -> None:
    from harness.engines.engine import Refused
    from harness.engines.runner import Runner

    runner = Runner()
    while True:
        method, arguments = connection.recv()
        try:
            answer = "ok", getattr(runner, method)(*arguments)
        except Refused as error:
            answer = "refused", str(error)
        except Exception as error:
            kinds = {MemoryError: "out_of_memory", OSError: "disk"}
            kind = next((name for base, name in kinds.items() if isinstance(error, base)), "failed")
            answer = kind, str(error) or type(error).__name__
        connection.send(answer)


def _follow_parent(scratch: str) -> None:
    # The parent never writes to our input, so this returns only once it has gone, however it went. Both
    # engines release the interpreter's lock while they compute.
    os.read(sys.stdin.fileno(), 1)
    _leave(scratch)


def _leave(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)
