"""What is really in memory: of a process, and of a file."""

import ctypes
import mmap
import os
import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from harness.engines import machine

_RUSAGE_INFO_V4, _RUSAGE_BYTES, _FOOTPRINT_OFFSET = 4, 296, 72
CACHED_SHARE = 0.9


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def footprint_bytes(pid: int) -> int:
    """The memory of this process or an unreaped child, without its mapped files."""
    if machine.is_mac():
        # The resident size leaves out Metal's buffers.
        usage = ctypes.create_string_buffer(_RUSAGE_BYTES)
        _libc().proc_pid_rusage(pid, _RUSAGE_INFO_V4, usage)
        return int(struct.unpack_from("Q", usage, _FOOTPRINT_OFFSET)[0])
    # One small read, since this is called while the worker is being timed.
    _, resident_pages, file_pages, *_ = Path(f"/proc/{pid}/statm").read_bytes().split()
    return (int(resident_pages) - int(file_pages)) * mmap.PAGESIZE


def page_cached(paths: Sequence[Path]) -> bool | None:
    """Whether nearly all of these files can be read without the disk; None if the system will not say."""
    resident_pages = all_pages = 0
    for path in paths:
        if not path.stat().st_size:
            continue
        # Linux calls every page resident in a file that the caller could not write.
        if not machine.is_mac() and path.stat().st_uid != os.geteuid() and not os.access(path, os.W_OK):
            return None
        data = np.memmap(path, mode="r")
        pages = np.zeros(-(-len(data) // mmap.PAGESIZE), dtype=np.uint8)
        if _libc().mincore(data.ctypes, ctypes.c_size_t(len(data)), pages.ctypes):
            return None
        resident_pages += int(np.count_nonzero(pages & 1))
        all_pages += len(pages)
    return resident_pages >= CACHED_SHARE * all_pages if all_pages else None
