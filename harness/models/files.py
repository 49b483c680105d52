"""The files of a model, in a folder or on the hub."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from harness.errors import UserError

MAX_JSON_BYTES = 256 * 2**20  # the largest tokenizers are about 40 MB


class Files(Protocol):
    @property
    def place(self) -> str:
        """The folder or repository, for messages."""

    @property
    def sizes(self) -> dict[str, int]:
        """Bytes by relative name."""

    def path(self, name: str) -> Path:
        """The whole file, downloaded if need be."""

    def on_disk(self, name: str) -> bool: ...

    def read(self, name: str, start: int, size_bytes: int) -> bytes:
        """Part of a file, without downloading the rest. Shorter at the file's end."""

    def version(self, name: str) -> object:
        """Changes whenever the file does."""


@dataclass(frozen=True)
class LocalFiles:
    folder: Path
    sizes: dict[str, int]

    @classmethod
    def of(cls, folder: Path) -> "LocalFiles":
        # One level down is where a quant's split files and further chat templates are kept.
        paths = [*folder.glob("*"), *folder.glob("*/*.gguf"), *folder.glob("*/*.jinja")]
        files = (path for path in paths if os.path.isfile(path) and not path.name.startswith("."))  # noqa: PTH113
        return cls(folder, {path.relative_to(folder).as_posix(): path.stat().st_size for path in files})

    @property
    def place(self) -> str:
        return str(self.folder)

    def path(self, name: str) -> Path:
        return self.folder / name

    def on_disk(self, name: str) -> bool:
        return name in self.sizes

    def read(self, name: str, start: int, size_bytes: int) -> bytes:
        return read_part(self.path(name), start, size_bytes)

    def version(self, name: str) -> object:
        return file_version(self.path(name))


def file_version(path: Path) -> object:
    status = path.stat()
    # The change time catches a copy that keeps the size and the modification time.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_part(path: Path, start: int, size_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(size_bytes)
    except OSError as error:
        raise UserError(
            f"Could not read {path}: {error.strerror}. Check the path and its permissions."
        ) from error


def damaged(files: Files, name: str, problem: str) -> UserError:
    return UserError(f"{name} in {files.place} {problem}. Repair it, or delete it and download it again.")


def read_text(files: Files, name: str) -> str:
    if files.sizes[name] > MAX_JSON_BYTES:
        raise damaged(files, name, f"is over the limit of {MAX_JSON_BYTES >> 20} MiB")
    try:
        return files.path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise damaged(files, name, "cannot be read as UTF-8 text") from error


def read_json(files: Files, name: str) -> dict[str, Any]:
    """The object in a JSON file, or an empty one where the model has no such file."""
    if name not in files.sizes:
        return {}
    try:
        value = json.loads(read_text(files, name))
    except (ValueError, RecursionError) as error:
        raise damaged(files, name, f"is not valid JSON ({error})") from error
    if not isinstance(value, dict):
        raise damaged(files, name, "does not hold a JSON object")
    return value
