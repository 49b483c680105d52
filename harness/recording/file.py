"""The file that exchanges are appended to."""

import fcntl
import os
import stat
from pathlib import Path

from harness.errors import UserError
from harness.jsonfiles import MAX_FILE_BYTES
from harness.sessions.bodies import RECORDING_VERSION

_LINE_START = f'{{"format_version":{RECORDING_VERSION},"time":'
_HEAD_BYTES = 4096
_OWNER_ONLY = 0o600


def append(path: Path, text: str) -> None:
    """Opens the file anew each time, so that it can be moved away while the recorder runs."""
    try:
        with open(path, "a+b", opener=_open_private) as file:
            descriptor = file.fileno()
            # Two recorders may share a file.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            size_bytes = os.fstat(descriptor).st_size
            if not _is_recording(os.pread(descriptor, _HEAD_BYTES, 0)):
                raise UserError(f"{path} holds something other than a recording. Name another file.")
            if size_bytes + len(text) >= MAX_FILE_BYTES:
                raise UserError(f"{path} has reached {MAX_FILE_BYTES >> 30} GiB. Start another file.")
            os.fchmod(descriptor, _OWNER_ONLY)
            is_cut_off = size_bytes and os.pread(descriptor, 1, size_bytes - 1) != b"\n"
            file.write((b"\n" if is_cut_off else b"") + text.encode())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Check its folder and the disk.") from None


def _open_private(path: str, flags: int) -> int:
    # Without O_NONBLOCK, opening a pipe could wait for ever.
    descriptor = os.open(path, flags | os.O_NONBLOCK, _OWNER_ONLY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise UserError(f"{path} is not an ordinary file. Name a file to record to.")
    return descriptor


def _is_recording(head: bytes) -> bool:
    for line in head.decode("utf-8-sig", errors="replace").split("\n"):
        start = "".join(line.split()).strip("\0")
        if start.startswith(_LINE_START):
            return True
        # A line may have been cut off within its first few characters.
        if not _LINE_START.startswith(start):
            return False
    return len(head) < _HEAD_BYTES
