"""llama.cpp's llama-server, which lends us its tokenizer and template."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlencode

import numpy as np
from numpy.typing import NDArray

from harness.engines.servers.client import ServerFailed
from harness.engines.servers.server import Chat, Reply, Server, count_or_none, seconds_or_none
from harness.errors import UserError
from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text
from harness.models.markers import character_starts
from harness.models.model import Model
from harness.models.names import find_source, is_on_disk
from harness.models.shape import Shape

_TAG = re.compile(r"<[^<>\s'\"]{1,40}>|\[/?[A-Z_]{2,40}\]")


class LlamaServer(Server):
    kind = "llama-server"
    program = "llama-server"
    refuses_overflow = True

    def _choose(self, listed: Mapping[str, Json], asked: str) -> str:
        # With one model it ignores the name. A router, whose entries have a status, does not.
        routes = any("status" in entry for entry in listed.values())
        return super()._choose(listed, asked if routes else "")

    def _learn(self, entry: Json) -> None:
        query = urlencode({"model": self.model_id}) if "status" in entry else ""
        self._props = self.client.find("/props", query)
        self.version = as_text(self._props.get("build_info")) or None
        slot = as_object(self._props.get("default_generation_settings"))
        self.window_tokens = as_count(slot.get("n_ctx")) or None

    def own_model(self) -> Model | None:
        template, bos, eos, path = (
            as_text(self._props.get(key)) for key in ("chat_template", "bos_token", "eos_token", "model_path")
        )
        template = as_text(self._props.get("chat_template_tool_use")) or template
        if not template:
            return None
        shape = Shape("unknown")
        if self.client.address.is_local and is_on_disk(path):
            with suppress(UserError):
                shape = find_source(path).shape
        tokenizer = _Tokenizer(self, f"{template} {bos} {eos}")
        return Model(self.model_id, "llama", tokenizer, template, bos, eos, frozenset(), None, shape, None)

    def _body(self, chat: Chat) -> Json:
        return super()._body(chat) | ({"cache_prompt": False} if chat.cold else {})

    def _read(self, event: Json, reply: Reply) -> None:
        super()._read(event, reply)
        if timings := as_object(event.get("timings")):
            reply.prefill_seconds = seconds_or_none(timings, "prompt_ms", 1000)
            if reply.cached_tokens is None:
                reply.cached_tokens = count_or_none(timings, "cache_n")


class _Tokenizer:
    def __init__(self, server: Server, template: str) -> None:
        self._server, self._template = server, template

    def _tokens(self, text: str, with_pieces: bool = False) -> list[object]:
        body = {"model": self._server.model_id, "content": text, "with_pieces": with_pieces}
        tokens = self._server.client.post("/tokenize", body).get("tokens")
        if not isinstance(tokens, list):
            raise ServerFailed("server_error", "The server does not tokenise for us. Give --tokenizer.")
        return tokens

    @cached_property
    def markers(self) -> tuple[str, ...]:
        """The server does not list its special tokens, so the template's tags are tried."""
        before = self.encode("a \n").tolist()
        return tuple(
            tag
            for tag in dict.fromkeys(_TAG.findall(self._template))
            if len(ids := self.encode(tag)) == 1 and self.encode(f"a \n{tag}").tolist() == [*before, ids[0]]
        )

    def encode(self, text: str) -> NDArray[np.int32]:
        return np.array(self._tokens(text), dtype=np.int32)

    def encode_all(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        return list(map(self.encode, texts))

    def decode(self, ids: Sequence[int] | NDArray[np.int32]) -> str:
        body = {"model": self._server.model_id, "tokens": list(map(int, ids))}
        return as_text(self._server.client.post("/detokenize", body).get("content"))

    def token_starts(self, text: str) -> NDArray[np.int64]:
        # A piece that is not whole characters comes as a list of bytes.
        pieces = (token["piece"] for token in as_objects(self._tokens(text, with_pieces=True)))
        return character_starts(text, (p.encode() if isinstance(p, str) else bytes(p) for p in pieces))
