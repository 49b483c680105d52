"""Takes what is wanted from parsed JSON of any shape. A value of another type counts as absent."""

from typing import Any

Json = dict[str, Any]


def records_in(value: Any) -> list[Json]:
    """The objects in a list, or the one object."""
    return as_objects(value if isinstance(value, list) else [value])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int:
    return value if isinstance(value, int) and value > 0 else 0


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_texts(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def dig(value: Any, *keys: str) -> Any:
    """What nested objects hold under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def total(value: Any, *keys: str) -> int | None:
    """The sum of an object's counts under these keys. None for zero, which is how agents say unknown."""
    return sum(as_count(dig(value, key)) for key in keys) or None
