"""A limits file."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from harness.errors import UserError
from harness.sessions.model import SectionCategory
from harness.tools.definition import ToolCategory
from harness.units import parse_bytes, parse_tokens

Unit = Literal["tokens", "bytes", "%"]
Level = Literal["warning", "alert"]
CATEGORIES = sorted({*get_args(SectionCategory), *get_args(ToolCategory), "template"} - {"padding"})
_SCOPES = {"categories": "category", "sections": "section", "tools": "tool"}
_KEYS = ("warning", "alert", "growth_warning", "growth_alert")
_MAX_FILE_BYTES = 2**20
_SIZE = re.compile(r"(\d[\d.,_]{0,24}\s*[a-z]*?)\s*(tokens?|bytes?|%)?")


@dataclass(frozen=True)
class Bound:
    level: Level
    growth: bool
    amount: float
    unit: Unit


@dataclass(frozen=True)
class Limit:
    scope: str
    pattern: str
    """A name, in which `*` stands for anything. Each part that matches is held to the bounds alone."""
    bounds: tuple[Bound, ...]
    optional: bool
    """It may match nothing."""


def spelt_plainly(name: str) -> str:
    return re.sub(r"[- ]", "_", name.strip().lower())


def read_limits(path: Path) -> list[Limit]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UserError("it is over 1 MiB, too large for a limits file. Give a TOML file.")
        limits = list(_limits(tomllib.loads(path.read_text(encoding="utf-8-sig"))))
        if not limits:
            raise UserError('it sets no limit. Add one, such as [total] with alert = "12k" below it.')
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (UnicodeError, RecursionError, ValueError) as error:
        raise UserError(f'{path}: {error}. Limits are UTF-8 TOML, with sizes like "8k" in quotes.') from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return limits


def _limits(document: dict[str, Any]) -> Iterator[Limit]:
    for key, table in document.items():
        name = spelt_plainly(key)
        scope = _SCOPES.get(name, name)
        if scope == "total":
            yield _limit(scope, scope, key, table)
        elif scope in _SCOPES.values() and isinstance(table, dict):
            for pattern, bounds in table.items():
                yield _limit(scope, spelt_plainly(pattern), f"{key}.{pattern}", bounds)
        else:
            raise UserError(
                f"unknown key {key!r}. Use [total], [categories.NAME], [sections.NAME] or [tools.NAME]."
            )


def _limit(scope: str, pattern: str, place: str, table: Any) -> Limit:
    if scope == "category" and "*" not in pattern and pattern not in CATEGORIES:
        raise UserError(f"[{place}] is no category. Use one of: {', '.join(CATEGORIES)}.")
    if not isinstance(table, dict):
        raise UserError(f'{place} needs a level. Write it like {place} = {{ alert = "8k" }}.')
    values = {spelt_plainly(key): value for key, value in table.items()}
    if len(values) < len(table):
        raise UserError(f"[{place}] has a key twice, in two spellings. Keep one.")
    optional = values.pop("optional", False)
    if not isinstance(optional, bool):
        raise UserError(f"optional in [{place}] cannot be {optional!r:.40}. Write true or false.")
    if unknown := [key for key in values if key not in _KEYS]:
        raise UserError(f"unknown key {unknown[0]!r} in [{place}]. Use {', '.join(_KEYS)} or optional.")
    if not values:
        raise UserError(f"[{place}] sets no limit. Add warning or alert to it.")
    bounds = {key: _bound(key, value, place) for key, value in values.items()}
    for prefix in ("", "growth_"):
        warning, alert = bounds.get(f"{prefix}warning"), bounds.get(f"{prefix}alert")
        if warning and alert and warning.unit == alert.unit and warning.amount > alert.amount:
            raise UserError(f"{prefix}warning in [{place}] is above its alert. Swap them.")
    return Limit(scope, pattern, tuple(bounds.values()), optional)


def _bound(key: str, value: Any, place: str) -> Bound:
    growth = key.startswith("growth")
    try:
        amount, unit = _size(str(value).strip().lower())
        if unit == "%" and not growth:
            raise ValueError
    except (UserError, ValueError):
        raise UserError(
            f"{key} in [{place}] cannot be {value!r:.40}. "
            'Write tokens like 8000 or "8k", bytes like "20KB", and growth also like "10%".'
        ) from None
    return Bound("alert" if key.endswith("alert") else "warning", growth, amount, unit)


def _size(text: str) -> tuple[float, Unit]:
    if not (found := _SIZE.fullmatch(text)):
        raise ValueError
    number, word = found[1].strip(), found[2] or ""
    if word == "%":
        return float(number), "%"
    if word.startswith("byte"):
        number += "b"
    if not number.endswith("b") or word.startswith("token"):
        return parse_tokens(number), "tokens"
    # A memory size is never zero, but a limit can be.
    return (0 if re.fullmatch(r"0\s*[kmg]?i?b", number) else parse_bytes(number)), "bytes"
