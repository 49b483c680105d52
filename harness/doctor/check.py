"""The result of one check, in words that are safe to paste in public."""

from typing import Literal, NamedTuple

from harness.engines.process import without_paths
from harness.privacy import public_text
from harness.units import printable


class Check(NamedTuple):
    name: str
    status: Literal["ok", "note", "problem"]
    found: str
    remedy: str | None = None
    engine: str | None = None

    @classmethod
    def of_error(cls, name: str, error: Exception) -> "Check":
        """For our own errors, whose message ends with its remedy."""
        return cls(name, "problem", anonymous(str(error)))


def anonymous(text: str) -> str:
    """Text that we did not write, without folders, keys, or the names of this user and machine."""
    return printable(public_text(without_paths(text)))
