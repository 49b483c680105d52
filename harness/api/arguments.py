"""Paths and sizes as Python callers and the command line give them."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import overload

from harness.errors import UserError
from harness.paths import expanded

OnePath = str | os.PathLike[str]
Paths = OnePath | Iterable[OnePath]
Size = int | float | str


def as_text(value: OnePath) -> str:
    """For what may be a path or a name. A Path would fold the `//` of a URL."""
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise UserError(f"{value!r:.60} is not a path or a name. Give a str or a Path.")
    return text


@overload
def as_path(value: OnePath) -> Path: ...
@overload
def as_path(value: None) -> None: ...
def as_path(value: OnePath | None) -> Path | None:
    return None if value is None else expanded(as_text(value))


def as_texts(values: Paths, noun: str) -> list[str]:
    several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    texts = list(map(as_text, values if several else [values]))  # type: ignore[arg-type]
    # An empty list is most often a pattern that matched nothing, and must not pass for "the default".
    if not texts:
        raise UserError(f"The list of {noun} is empty. Give at least one.")
    return texts


def as_paths(values: Paths, noun: str) -> list[Path]:
    return [as_path(text) for text in as_texts(values, noun)]


def as_size(value: Size | None, parse: Callable[[str], int]) -> int | None:
    """A number goes through the same parser as text, so that `budget=24` is refused as "24" is."""
    if value is None:
        return None
    return parse(str(int(value) if isinstance(value, float) and value.is_integer() else value))
