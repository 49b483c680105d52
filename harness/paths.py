"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | Path) -> Path:
    # Path.expanduser raises on a file such as ~notes.jsonl.
    return Path(os.path.expanduser(path))  # noqa: PTH111
