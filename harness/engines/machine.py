"""What this machine is, and what disturbs measurements on it. Every probe tolerates absence."""

import os
import platform
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from harness.engines import cgroup
from harness.units import format_bytes

# CPU time is counted in ticks of 10 ms, so a shorter span says little.
MIN_SPAN_SECONDS = 1.0
SWAP_NOISE_BYTES = 16 * 2**20


def is_mac() -> bool:
    return sys.platform == "darwin"


def under_rosetta() -> bool:
    """Whether this is an Intel build of Python, translated on Apple Silicon."""
    return is_mac() and platform.machine() != "arm64" and bool(_sysctl("hw.optional.arm64"))


def wired_limit_bytes() -> int | None:
    """What `sysctl iogpu.wired_limit_mb` lets a Mac's GPU take. None where it has not been set."""
    return limit_mib * 2**20 if is_mac() and (limit_mib := _sysctl("iogpu.wired_limit_mb")) else None


def performance_cores() -> int:
    """The threads worth running: no efficiency cores on a Mac, no hyperthreads, none we may not use."""
    if is_mac() and (cores := _sysctl("hw.perflevel0.physicalcpu")):
        return cores
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return min(filter(None, (psutil.cpu_count(logical=False), allowed, cgroup.cores())), default=1)


def describe_machine() -> dict[str, Any]:
    """Safe to publish: no host or user name."""
    if is_mac():
        chip = _ask("sysctl", "-n", "machdep.cpu.brand_string").strip()
        system = f"macOS {_ask('sw_vers', '-productVersion')}".strip()
        gpu_cores = _number(r'"gpu-core-count" = (\d+)', _ask("ioreg", "-rc", "AGXAccelerator", "-d1"))
    else:
        named = re.search(r"^model name\s*: (.+)", cgroup.read_if_there(Path("/proc/cpuinfo")), re.MULTILINE)
        chip, gpu_cores = named[1] if named else "", None
        # The rest of a kernel's release string can name the machine it was built for.
        system = f"{platform.system()} {re.split(r'[^0-9.]', platform.release())[0]}"
    return {
        "chip": chip or platform.machine(),
        "architecture": platform.machine(),
        "cores": psutil.cpu_count(logical=False),
        "performance_cores": performance_cores(),
        "gpu_cores": gpu_cores,
        "memory_bytes": psutil.virtual_memory().total,
        "os": system,
    }


def out_of_memory_kills() -> int | None:
    """How many processes the kernel has killed for memory, where it says."""
    return _number(r"oom_kill (\d+)", cgroup.read_if_there(Path("/proc/vmstat")))


@dataclass(frozen=True)
class _Counters:
    seconds: float
    other_cpu_seconds: float
    swapped_out_bytes: int


class Monitor:
    def __init__(self) -> None:
        self._last = _read_counters()

    def sample(self) -> dict[str, str]:
        """Disturbances since the last sample, by kind. A span under a second is left to the next call."""
        if time.monotonic() - self._last.seconds < MIN_SPAN_SECONDS:
            return {}
        last, now = self._last, _read_counters()
        self._last = now
        found = _mac_disturbances() if is_mac() else {}
        other_cores = (now.other_cpu_seconds - last.other_cpu_seconds) / (now.seconds - last.seconds)
        if other_cores > max(0.3, 0.1 * (psutil.cpu_count() or 1)):
            found["other_load"] = (
                f"Other programs kept {other_cores:.1f} cores busy. "
                "Close them, or run when the machine is idle."
            )
        if (swapped_bytes := now.swapped_out_bytes - last.swapped_out_bytes) > SWAP_NOISE_BYTES:
            found["swapping"] = (
                f"The machine swapped out {format_bytes(swapped_bytes)}. "
                "Close other programs, or use a smaller model or window."
            )
        return found


def _read_counters() -> _Counters:
    times = psutil.cpu_times()._asdict()
    # Stolen time is another virtual machine's load. Guest time is already within user time.
    busy_seconds = sum(times.get(kind, 0) for kind in ("user", "nice", "system", "irq", "softirq", "steal"))
    own_seconds = sum(os.times()[:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            own_seconds += sum(child.cpu_times()[:4])
    return _Counters(time.monotonic(), busy_seconds - own_seconds, _swapped_out_bytes())


def _swapped_out_bytes() -> int:
    # On macOS psutil counts every page written out, those of ordinary files too.
    if is_mac():
        text = _ask("vm_stat")
        return (_number(r"Swapouts:\s+(\d+)", text) or 0) * (_number(r"page size of (\d+)", text) or 0)
    return (_number(r"pswpout (\d+)", cgroup.read_if_there(Path("/proc/vmstat"))) or 0) * os.sysconf(
        "SC_PAGE_SIZE"
    )


def _mac_disturbances() -> dict[str, str]:
    found = {}
    if _number(r"(\d+)\s*$", _ask("notifyutil", "-g", "com.apple.system.thermalpressurelevel")):
        found["thermal"] = "The Mac is under thermal pressure. Let it cool down, then run again."
    if "Battery Power" in _ask("pmset", "-g", "batt"):
        found["battery"] = "The Mac is on battery, which can slow it. Plug it in."
    if _number(r"\b(?:low)?powermode\s+(\d+)", _ask("pmset", "-g")) == 1:
        found["low_power"] = "Low Power Mode is on. Turn it off in System Settings, under Battery."
    return found


def _ask(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _sysctl(name: str) -> int | None:
    return _number(r"(\d+)", _ask("sysctl", "-n", name))


def _number(pattern: str, text: str) -> int | None:
    match = re.search(pattern, text)
    return int(match[1]) if match else None
