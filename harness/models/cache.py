"""Our cache: entries that are made once and are either whole or absent."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from harness.errors import UserError
from harness.paths import expanded


def cache_folder() -> Path:
    chosen = os.environ.get("PREAMBLE_BENCH_CACHE")
    return expanded(chosen).absolute() if chosen else user_cache_path("preamble-bench")


def _digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:20]


def cached(kind: str, key: object, version: object, fill: Callable[[Path], object]) -> Path:
    """The folder that `fill` wrote for this key and version. A new version replaces the older ones."""
    slot = cache_folder() / kind / _digest(key)
    entry = slot / _digest(version)
    if entry.is_dir():
        return entry
    try:
        slot.mkdir(parents=True, exist_ok=True)
        with FileLock(slot.with_suffix(".lock")):
            if not entry.is_dir():
                _make(entry, fill)
    except OSError as error:
        raise UserError(
            f"Could not write the cache in {cache_folder()}: {error.strerror or error}. "
            "Free some space, or set PREAMBLE_BENCH_CACHE to another folder."
        ) from error
    return entry


def _make(entry: Path, fill: Callable[[Path], object]) -> None:
    for stale in entry.parent.iterdir():  # older versions, and what a killed process left
        shutil.rmtree(stale, ignore_errors=True)
    partial = Path(tempfile.mkdtemp(prefix="partial-", dir=entry.parent))
    try:
        fill(partial)
        for path in partial.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def cached_bytes(kind: str, key: object, version: object, make: Callable[[], bytes]) -> bytes:
    entry = cached(kind, key, version, lambda folder: (folder / "value").write_bytes(make()))
    return (entry / "value").read_bytes()
