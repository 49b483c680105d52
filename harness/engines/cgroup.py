"""Limits that Linux control groups put on this process, as in a container. Elsewhere there are none."""

import math
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
ROOT = Path("/sys/fs/cgroup")
# The limit, the usage, and the statistic for cached files, in versions 2 and 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def free_bytes() -> int | None:
    """What is left under the tightest limit. Cached files count as free, since they give way."""
    left = []
    for folder in _folders("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit, usage = _words(folder / limit_file), _words(folder / usage_file)
            if limit and usage and limit[0].isdigit():
                words = _words(folder / "memory.stat")
                stats = dict(zip(words[::2], words[1::2], strict=True))
                cached = sum(int(stats.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
                left.append(max(0, int(limit[0]) - int(usage[0]) + cached))
    return min(left, default=None)


def cores() -> int | None:
    allowed = []
    for folder in _folders("cpu"):
        old_quota = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        quota = _words(folder / "cpu.max") or old_quota
        if len(quota) == 2 and quota[0].isdigit():
            allowed.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(allowed, default=None)


def _folders(controller: str) -> Iterator[Path]:
    """Our group and all those above it, whose limits bind us too."""
    for line in read_if_there(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            yield from (ROOT / controllers / part for part in (path, *path.parents))


def _words(path: Path) -> list[str]:
    return read_if_there(path).split()


def read_if_there(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
