"""Names for the shipped sessions that hold wherever the package is installed."""

from pathlib import Path

from harness.errors import UserError
from harness.shipped import DATA

PREFIX = "shipped:"


def shipped_path(name: str) -> Path | None:
    """The file or folder of that name."""
    return next((path for path in sorted(DATA.rglob("*")) if path.name == name), None)


def find_session(path: Path) -> Path:
    if not path.name.startswith(PREFIX):
        return path
    if found := shipped_path(path.name.removeprefix(PREFIX)):
        return found
    raise UserError(f"There is no {path.name}. Name a shipped session, like {PREFIX}fix-bug.jsonl.")
