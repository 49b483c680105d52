"""Ollama, through its own API: the OpenAI one has no prefill time, and cuts long prompts in silence."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import replace

from harness.engines.servers.client import ServerFailed
from harness.engines.servers.server import Chat, Reply, Server, WrittenCall, count_or_none, seconds_or_none
from harness.errors import UserError
from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text
from harness.models.model import Model
from harness.models.names import is_on_disk
from harness.models.resolve import open_model
from harness.sessions.model import Message

_NANOSECONDS = 1e9
_UNLOAD_SECONDS = 60
_OLDEST_REFUSING = [0, 24]  # that we have seen obey `truncate: false`
_COMPARES_CAPPED = [0, 33]


class Ollama(Server):
    kind = "Ollama"
    program = "ollama"
    chat_path = "/api/chat"
    can_reload = True

    def _choose(self, listed: Mapping[str, Json], asked: str) -> str:
        # Its own list, which a URL that ends in /api reaches too. Only a full name is found in the others.
        tags = as_objects(self.client.get("/api/tags").get("models"))
        return super()._choose({as_text(tag.get("name")): tag for tag in tags}, asked)

    def _learn(self, entry: Json) -> None:
        self.version = as_text(self.client.get("/api/version").get("version")) or None
        release = list(map(int, re.findall(r"\d{1,9}", self.version or "")))
        self.refuses_overflow = release >= _OLDEST_REFUSING
        tag = self._entry_in("/api/tags")
        if tag.get("remote_host") or self.model_id.endswith((":cloud", "-cloud")):
            raise UserError(
                f"Ollama would send your sessions to its cloud for {self.model_id}. Name a local model."
            )
        self.digest = as_text(tag.get("digest")) or None
        self._shown = self.client.post("/api/show", {"model": self.model_id})
        self._keep_window(release)

    def _keep_window(self, release: list[int]) -> None:
        """Any other `num_ctx` than a model was loaded with, the default included, loads it again."""
        loaded_tokens, facts = self._loaded_tokens(), as_object(self._shown.get("model_info"))
        own_tokens = facts.get(f"{facts.get('general.architecture')}.context_length")
        # Older releases compare the window that was asked for, and show it only after capping it.
        unknown = loaded_tokens and loaded_tokens == own_tokens and release < _COMPARES_CAPPED
        self._options: Json = {}
        if unknown:
            self.cautions.append(
                "Ollama does not show which num_ctx this model was loaded with. Unless it was the default, "
                "the model is now loaded again."
            )
        if unknown or not loaded_tokens:
            self._load()
        if loaded_tokens and not (unknown and self._loaded_tokens() == loaded_tokens):
            self._options = {"num_ctx": loaded_tokens}
        self.window_tokens = loaded_tokens or self._loaded_tokens()

    def _loaded_tokens(self) -> int | None:
        return as_count(self._entry_in("/api/ps").get("context_length")) or None

    def _entry_in(self, path: str) -> Json:
        entries = as_objects(self.client.get(path).get("models"))
        return next((entry for entry in entries if entry.get("name") == self.model_id), {})

    def _load(self) -> None:
        self.client.post(self.chat_path, {"model": self.model_id, "messages": [], "options": self._options})

    def reload(self) -> float:
        self.client.post(self.chat_path, {"model": self.model_id, "messages": [], "keep_alive": 0})
        deadline = time.monotonic() + _UNLOAD_SECONDS
        while self._entry_in("/api/ps"):
            if time.monotonic() > deadline:
                raise ServerFailed(
                    "timeout", "Ollama did not unload the model. Stop whatever else is using it."
                )
            time.sleep(0.05)
        started = time.perf_counter()
        self._load()
        return time.perf_counter() - started

    def own_model(self) -> Model | None:
        source = re.search(r"^FROM (/.+)$", as_text(self._shown.get("modelfile")), re.MULTILINE)
        if source and self.client.address.is_local and is_on_disk(source[1]):
            return open_model(source[1])
        return None

    def rendered(self, chat: Chat) -> str | None:
        answer = self.client.post(
            self.chat_path, self._body(chat) | {"_debug_render_only": True, "stream": False}
        )
        return as_text(as_object(answer.get("_debug_info")).get("rendered_template")) or None

    def _body(self, chat: Chat) -> Json:
        # No `shift`, since some releases load the model again when it changes.
        options = self._options | {"num_predict": chat.max_tokens, "temperature": 0}
        body = self._conversation(chat) | {"options": options, "truncate": False}
        if "enable_thinking" in chat.variables and "thinking" in (self._shown.get("capabilities") or ()):
            body["think"] = bool(chat.variables["enable_thinking"])
        return body

    def _conversation(self, chat: Chat) -> Json:
        body = super()._conversation(chat)
        # Templates name a result's tool, which Ollama looks up by id only on its OpenAI endpoint.
        names: dict[str, str] = {}
        for wire in body["messages"]:
            names |= {call["id"]: call["function"]["name"] for call in wire.get("tool_calls", ())}
            if wire["role"] == "tool":
                wire["tool_name"] = names.get(wire["tool_call_id"], "")
        return body

    def _message(self, message: Message) -> Json:
        wire = super()._message(replace(message, reasoning=""))
        for written, call in zip(wire.get("tool_calls", ()), message.calls, strict=True):
            written["function"]["arguments"] = call.arguments
        return wire | ({"thinking": message.reasoning} if message.reasoning else {})

    def _read(self, event: Json, reply: Reply) -> None:
        message = as_object(event.get("message"))
        reply.text += as_text(message.get("content"))
        reply.reasoning += as_text(message.get("thinking"))
        for call in as_objects(message.get("tool_calls")):
            function = as_object(call.get("function"))
            arguments = json.dumps(function.get("arguments") or {})
            reply.calls[len(reply.calls)] = WrittenCall(as_text(function.get("name")), arguments)
        if event.get("done"):
            reply.finish = as_text(event.get("done_reason")) or "stop"
            reply.prompt_tokens = as_count(event.get("prompt_eval_count")) or None
            reply.reply_tokens = as_count(event.get("eval_count")) or None
            reply.cached_tokens = count_or_none(event, "prompt_eval_cached_count")
            reply.prefill_seconds = seconds_or_none(event, "prompt_eval_duration", _NANOSECONDS)
