"""Keeps credentials out of a recording, and leaves the conversation and the schemas as they are."""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

REDACTED = "[redacted]"
LONG_KEY_CHARACTERS = 20
"""Shorter keys are often placeholders such as "ollama", which a conversation may use as plain words."""

_HEADER = re.compile("auth|key|token|secret|cookie|password|credential|signature", re.I)
_FIELD = re.compile(
    r"(authorization|headers|cookies?|password|secrets?|credentials?|^auth|^token"
    r"|(api|access|secret|private)[-_]?key([-_]?id)?"
    r"|(auth|authorization|access|refresh|session|bearer|api|hf)[-_]?token)$",
    re.I,
)
# Under these, a key such as "headers" is the name of a tool's parameter.
_SCHEMAS = {"parameters", "input_schema", "output_schema", "schema", "json_schema", "properties"}
_CONVERSATION = {"messages", "content", "arguments", "input_examples", "logprobs"}
_SERVER_URL = re.compile(r"(server|base|mcp)_url|api_base|url")
_URL = re.compile(r"(https?://)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)\??(.*)", re.I | re.S)
_WORD = re.compile(r"[\w*+/=%~.…-]+")
_MASKED = re.compile(r"\*\*\*|\w(\.\.\.|…)\w|-(\.\.\.|…)\w")
_PREFIX_CHARACTERS = 8


class Credentials:
    """The credentials of one exchange. Those in its request are learnt as they are taken out."""

    def __init__(self, headers: Iterable[tuple[str, str]], raw_query: str) -> None:
        self._keys: set[str] = set()
        for name, value in headers:
            if _HEADER.search(name):
                self._learn(value)
        self._learn_query(raw_query)

    def without_fields(self, value: Any) -> Any:
        """A body less its credential fields, and less the keys that any error in it echoes."""
        if isinstance(value, list):
            return [self.without_fields(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.get("type") == "error":
            return self.masked(value)
        kept = {}
        for name, item in value.items():
            if name == "error":
                kept[name] = self.masked(item)
            elif _FIELD.search(name) and item:
                for text in _strings(item):
                    self._learn(text)
            elif isinstance(item, str):
                is_server = _SERVER_URL.fullmatch(name) and (name != "url" or "name" in value)
                kept[name] = self._plain_url(item) if is_server else item
            elif name in _SCHEMAS or name in _CONVERSATION or (name == "input" and isinstance(item, dict)):
                kept[name] = item
            else:
                kept[name] = self.without_fields(item)
        return kept

    def masked(self, error: Any) -> Any:
        """An error less every key it echoes: whole, cut short or partly starred out."""
        if isinstance(error, list):
            return [self.masked(item) for item in error]
        if isinstance(error, dict):
            return {name: self.masked(item) for name, item in error.items() if not _FIELD.search(name)}
        if not isinstance(error, str):
            return error
        for key in sorted(self._keys, key=len, reverse=True):
            error = re.sub(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", REDACTED, error)
        starts = [key[:_PREFIX_CHARACTERS] for key in self._keys if len(key) >= _PREFIX_CHARACTERS]
        return _WORD.sub(
            lambda word: (
                REDACTED if _MASKED.search(word[0]) or any(s in word[0] for s in starts) else word[0]
            ),
            error,
        )

    def clean_stream(self, text: str) -> str:
        """Responses events repeat the request's tools, and any stream can end in an error."""
        lines, is_error = text.split("\n"), False
        for index, line in enumerate(lines):
            if line.startswith("event:"):
                is_error = "error" in line
            elif is_error or "error" in line or '"tools"' in line:
                lines[index] = self._clean_line(line, is_error)
        return "\n".join(lines)

    def without_long_keys(self, line: str) -> str:
        """For JSON text. A tool's output can hold the agent's own key, as when it runs `env`."""
        for key in sorted(self._keys, key=len, reverse=True):
            if len(key) >= LONG_KEY_CHARACTERS:
                line = line.replace(json.dumps(key)[1:-1], REDACTED)
        return line

    def _clean_line(self, line: str, is_error: bool) -> str:
        try:
            event = json.loads(line.removeprefix("data:"))
        except ValueError:
            return str(self.masked(line))
        clean = self.masked(event) if is_error else self.without_fields(event)
        return line if clean == event else f"data: {json.dumps(clean)}" + line[len(line.rstrip()) :]

    def _plain_url(self, url: str) -> str:
        if not (match := _URL.fullmatch(url)):
            return url
        scheme, user_info, host, path, query = match.groups("")
        self._learn(unquote(user_info).replace(":", " "))
        self._learn_query(query)
        # Some hosted MCP servers take their key as a part of the path.
        parts = path.split("/")
        keys = {part for part in parts if len(part) >= LONG_KEY_CHARACTERS and re.search(r"\d", part)}
        self._keys |= keys
        return scheme + host + "/".join(REDACTED if part in keys else part for part in parts)

    def _learn_query(self, raw_query: str) -> None:
        for _, value in parse_qsl(raw_query.replace("+", "%2B")):
            if value not in ("true", "false"):
                self._learn(value)

    def _learn(self, text: str) -> None:
        scheme, _, rest = text.partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                rest += " " + b64decode(rest).decode().replace(":", " ", 1)
        for word in re.findall(r"[^\s;,]+", rest if scheme.lower() in ("basic", "bearer") else text):
            # A cookie is name=value.
            forms = (word, word.partition("=")[2].strip("="), quote(word, safe="", errors="replace"))
            self._keys.update(filter(None, forms))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
