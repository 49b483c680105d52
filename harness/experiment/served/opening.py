"""A server's URL to a model that can be planned for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from harness.engines.servers.client import ServerFailed
from harness.engines.servers.recognise import connect
from harness.engines.servers.server import Server, short_name
from harness.errors import UserError
from harness.models.model import Model
from harness.models.names import STAND_IN_MODEL
from harness.models.resolve import open_model
from harness.models.shape import Shape
from harness.privacy import public_model_name, public_text

ASSUMED_WINDOW_TOKENS = 32768
Origin = Literal["named", "server", "stand-in"]


@dataclass(frozen=True)
class Served:
    server: Server
    model: Model
    tokenizer: Origin
    tokenizer_name: str

    def facts(self) -> dict[str, Any]:
        """For run.json, so without the address."""
        server = self.server
        return {
            "kind": server.kind,
            "version": server.version and public_text(server.version),
            "local": server.client.address.is_local,
            "window_tokens": server.window_tokens,
            "tokenizer": self.tokenizer,
            "tokenizer_name": self.tokenizer_name,
        }

    def identity(self) -> list[object]:
        """To be hashed. A server that was started with other options is another experiment."""
        server = self.server
        options = server.process and server.process.options
        return [server.client.address.name, server.version, server.window_tokens, options]

    def window_tokens(self, asked_tokens: int | None, warn: Callable[[str], None]) -> int:
        name, own_tokens = self.model.name, self.model.window_tokens
        if not (asked_tokens or own_tokens):
            warn(f"{name} does not tell its window, so {ASSUMED_WINDOW_TOKENS:,} is assumed. Give --window.")
        if asked_tokens and own_tokens and asked_tokens > own_tokens:
            warn(
                f"A window of {asked_tokens:,} is beyond the {own_tokens:,} of {name}. "
                "Longer prompts overflow."
            )
        return asked_tokens or own_tokens or ASSUMED_WINDOW_TOKENS


def open_served(
    url: str, tokenizer: str | None, timeout_seconds: float, warn: Callable[[str], None]
) -> Served:
    named = open_model(tokenizer) if tokenizer else None
    server = connect(url, timeout_seconds, warn)
    found = named or _own_model(server)
    origin: Origin = "named" if named else "server" if found else "stand-in"
    counter = found or replace(open_model(STAND_IN_MODEL), name=STAND_IN_MODEL, shape=Shape("unknown"))
    name = public_text(short_name(server.model_id))
    model = replace(
        counter,
        name=f"{name} on {server.kind}",
        engine=server.engine,
        window_tokens=server.window_tokens or (found.window_tokens if found else None),
        source=None,
    )
    return Served(server, model, origin, name if origin == "server" else public_model_name(counter.name))


def _own_model(server: Server) -> Model | None:
    try:
        return server.own_model()
    except ServerFailed:
        raise
    except (UserError, OSError):
        return None  # Its files are another user's, or need an engine that is not installed.
