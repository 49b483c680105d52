"""Checks of the machine: its Python, what would spoil a timing now, and its memory."""

import platform
import time
from collections.abc import Iterator

import psutil

from harness.doctor.check import Check
from harness.engines import machine
from harness.engines.budget import Budget
from harness.models.packages import is_apple_silicon
from harness.units import format_bytes

LEAST_BUDGET_BYTES = 2**30
LEAST_FOR_MACOS_BYTES = 2 * 2**30


def check_python() -> Check:
    found = f"{platform.python_version()} for {platform.machine()}"
    if not machine.under_rosetta():
        return Check("python", "ok", found)
    return Check(
        "python",
        "problem",
        f"{found}, translated by Rosetta, so MLX cannot be installed and llama.cpp is built for Intel",
        "Make a new environment with an arm64 Python, from a terminal that is not opened with Rosetta.",
    )


def check_state() -> Iterator[Check]:
    monitor = machine.Monitor()
    time.sleep(machine.MIN_SPAN_SECONDS)
    disturbances = monitor.sample()
    for message in disturbances.values():
        cause, _, remedy = message.partition(". ")
        yield Check("state", "problem", cause, remedy)
    if not disturbances:
        rest = (
            ", battery power, Low Power Mode or heat"
            if machine.is_mac()
            else "; power and heat are read only on a Mac"
        )
        yield Check("state", "ok", f"no sign of other load, swapping{rest}")


def check_budget(budget: Budget) -> Check:
    memory, limit_bytes = psutil.virtual_memory(), machine.wired_limit_bytes()
    found = (
        f"budget {format_bytes(budget.bytes)} ({budget.source}); "
        f"{format_bytes(memory.available)} of {format_bytes(memory.total)} RAM is available"
    )
    if is_apple_silicon():
        found += f"; wired limit {format_bytes(limit_bytes) if limit_bytes else 'at its default'}"
    if limit_bytes and memory.total - limit_bytes < LEAST_FOR_MACOS_BYTES:
        return Check(
            "memory",
            "problem",
            f"{found}, which leaves macOS under {format_bytes(LEAST_FOR_MACOS_BYTES)} and can freeze it",
            "Lower it, or go back to the default: sudo sysctl iogpu.wired_limit_mb=0",
        )
    if budget.usable_bytes >= max(budget.bytes, LEAST_BUDGET_BYTES):
        return Check("memory", "ok", found)
    return Check(
        "memory",
        "problem" if budget.usable_bytes < LEAST_BUDGET_BYTES else "note",
        f"{found}; a run could take only {format_bytes(budget.usable_bytes)} now",
        "Close other programs, above all a server that holds a model.",
    )
