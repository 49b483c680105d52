"""The prompt and output of each miss. They quote the session, so they are kept in the cache, not the run."""

import gzip
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.models.cache import cache_folder
from harness.results.rows import ChoiceRow


def misses_folder(info: Mapping[str, Any]) -> Path:
    """Named after the run's identity, so it is found wherever the run folder is moved."""
    return cache_folder() / "misses" / _digest(info.get("identity"))


def save_miss(info: Mapping[str, Any], row: ChoiceRow, prompt: str, output: str) -> None:
    path = _path(info, row)
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(gzip.compress(json.dumps([prompt, output]).encode(), compresslevel=1))


def load_miss(info: Mapping[str, Any], row: ChoiceRow) -> tuple[str, str] | None:
    """None where the run was made elsewhere, or the cache has been emptied."""
    path = _path(info, row)
    if not path.is_file():
        return None
    prompt, output = json.loads(gzip.decompress(path.read_bytes()))
    return prompt, output


def _path(info: Mapping[str, Any], row: ChoiceRow) -> Path:
    return misses_folder(info) / f"{_digest([getattr(row, name) for name in row.KEY])}.json.gz"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
