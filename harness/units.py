"""Sizes as people type and read them."""

import re

from harness.errors import UserError

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?|\d{1,3}(?:[,_]\d{3}){1,4})\s*([a-z]*)")
# "8k" of context means 8,192 everywhere that models are discussed.
_TOKEN_UNITS = {"": 1, "k": 2**10, "m": 2**20}
_BYTE_UNITS = {"b": 1} | {
    letter + suffix: base ** (power + 1)
    for power, letter in enumerate("kmgt")
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


def _parse(text: str, units: dict[str, int]) -> int | None:
    match = _SIZE.fullmatch(text.strip().lower())
    if not match or match[2] not in units or (not match[2] and "." in match[1]):
        return None
    return round(float(match[1].replace(",", "")) * units[match[2]])


def parse_tokens(text: str) -> int:
    tokens = _parse(text, _TOKEN_UNITS)
    if tokens is None:
        raise UserError(f"{text!r} is not a number of tokens. Write it like 8192 or 8k.")
    return tokens


def parse_bytes(text: str) -> int:
    # A bare "24" more likely means gigabytes than bytes, so only a large bare number is taken as bytes.
    size_bytes = _parse(text, _BYTE_UNITS)
    if size_bytes is None and (bare := _parse(text, {"": 1})) and bare >= 10**6:
        size_bytes = bare
    if not size_bytes:
        raise UserError(f"{text!r} is not a memory size. Give it a unit, like 24GB or 512MiB.")
    return size_bytes


def format_bytes(size_bytes: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20)):
        if abs(size_bytes) >= scale:
            return f"{size_bytes / scale:.{2 if unit == 'GiB' else 1}f} {unit}"
    return f"{size_bytes / 2**10:.0f} KiB"


def format_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot drive a terminal or break a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
