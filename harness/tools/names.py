"""The words in the names of tools and parameters."""

import re

_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def words_of(name: str) -> list[str]:
    """`readTextFile`, `read_text_file` and `read-text-file` all give read, text, file."""
    return [word.lower() for word in _BOUNDARY.split(name) if word]


def own_name(name: str) -> str:
    """The name less what an agent put before it, as in `mcp__server__tool`."""
    return name.rpartition("__")[2] or name


def spoken_name(name: str) -> str:
    """`mcp__tracker__getTicket` gives "get ticket"."""
    return " ".join(words_of(own_name(name)))


def server_words(name: str) -> list[str]:
    return [word for word in words_of(name.removesuffix(own_name(name))) if word not in ("mcp", "server")]
