"""Any OpenAI-compatible server. The adapters beside this file change only what differs."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from harness.engines.servers.client import Client
from harness.engines.servers.process import ServerProcess, find_process
from harness.errors import UserError
from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text
from harness.models.model import Engine, Model
from harness.models.names import HUB_PREFIX
from harness.sessions.chat import reasoning_of
from harness.sessions.export import chat_message
from harness.sessions.model import Message, Preamble


@dataclass(frozen=True)
class Chat:
    preamble: Preamble
    messages: tuple[Message, ...]
    max_tokens: int = 1
    """Never 0, which leaves mlx_lm.server a cache entry that the same prompt would crash it on."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    cold: bool = False


@dataclass
class WrittenCall:
    name: str = ""
    arguments: str = ""


@dataclass
class Reply:
    """What the server did not say is None."""

    text: str = ""
    reasoning: str = ""
    calls: dict[object, WrittenCall] = field(default_factory=lambda: defaultdict(WrittenCall))
    finish: str | None = None
    """None where we stopped listening."""
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    reply_tokens: int | None = None
    prefill_seconds: float | None = None
    first_token_seconds: float = 0.0
    total_seconds: float = 0.0


HELLO = Chat(Preamble((), ()), (Message("user", "Hello."),))
"""The least request, to make a server load its model."""


class Server:
    kind: ClassVar = "OpenAI-compatible server"
    engine: ClassVar[Engine] = "llama"
    """Whose cache rules are nearest."""
    program: ClassVar[str | None] = None
    """A pattern for its command line, which tells it from a tunnel or proxy on the same port."""
    chat_path: ClassVar = "/v1/chat/completions"
    refuses_overflow = False
    can_reload = False

    def __init__(self, client: Client, listed: Sequence[Json], asked: str) -> None:
        """`listed` is the server's list of models, and `asked` the name after the #."""
        self.client = client
        self.version: str | None = None
        self.cautions: list[str] = []
        self.digest: str | None = None
        self.window_tokens: int | None = None
        self.model_id = self._choose({as_text(entry.get("id")): entry for entry in listed}, asked)
        self._learn(next((entry for entry in listed if entry.get("id") == self.model_id), {}))

    @cached_property
    def process(self) -> ServerProcess | None:
        address = self.client.address
        return find_process(address.url.port, self.program) if self.program and address.is_local else None

    def _choose(self, listed: Mapping[str, Json], asked: str) -> str:
        if asked and (asked in listed or not listed):
            return asked
        found = [name for name in listed if not asked or same_model(asked, name)]
        if len(found) != 1:
            cause = f"has no model {asked!r}" if asked and not found else "needs a model's name"
            choices = ", ".join(map(short_name, list(listed)[:30])) or "it lists none"
            raise UserError(f"{self.client.address.name} {cause}. Put one after a # in the URL: {choices}.")
        return found[0]

    def _learn(self, entry: Json) -> None:
        self.window_tokens = as_count(entry.get("max_model_len")) or None

    def own_model(self) -> Model | None:
        """The tokenizer and template, where the server offers them or says where they are."""
        return None

    def rendered(self, chat: Chat) -> str | None:
        """The prompt as the server writes it, for a server that gives no cached count to check."""
        return None

    def reload(self) -> float:
        """Unloads the model, and returns the seconds that loading it again took."""
        raise NotImplementedError

    def send(
        self, chat: Chat, enough: Callable[[Reply], bool] = lambda _: False, limit_seconds: float = math.inf
    ) -> Reply:
        reply, body, started = Reply(), self._body(chat), time.perf_counter()
        with closing(self.client.events(self.chat_path, body, limit_seconds)) as events:
            for event in events:
                reply.total_seconds = time.perf_counter() - started
                self._read(event, reply)
                # Streams open with empty chunks. A reply that shows no token began no later than it ended.
                if reply.text or reply.reasoning or reply.calls or reply.finish:
                    reply.first_token_seconds = reply.first_token_seconds or reply.total_seconds
                if not reply.finish and enough(reply):
                    return reply
        if not reply.finish:
            raise self.client.cut_short()
        return reply

    def _body(self, chat: Chat) -> Json:
        # No seed: it would take mlx_lm.server off the path that keeps checkpoints.
        body = self._conversation(chat) | {"max_tokens": chat.max_tokens, "temperature": 0}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body | ({"chat_template_kwargs": dict(chat.variables)} if chat.variables else {})

    def _conversation(self, chat: Chat) -> Json:
        system = [Message("system", text)] if (text := chat.preamble.system_text) else []
        body: Json = {"model": self.model_id, "messages": list(map(self._message, [*system, *chat.messages]))}
        return body | ({"tools": [t.as_openai() for t in chat.preamble.tools]} if chat.preamble.tools else {})

    def _message(self, message: Message) -> Json:
        # As we counted it and not as recorded, where an image's URL would make the server fetch it.
        return chat_message(replace(message)) | {"content": message.text}

    def _read(self, event: Json, reply: Reply) -> None:
        for choice in as_objects(event.get("choices"))[:1]:
            delta = as_object(choice.get("delta") or choice.get("message"))
            reply.text += as_text(delta.get("content"))
            reply.reasoning += reasoning_of(delta)
            for position, part in enumerate(as_objects(delta.get("tool_calls"))):
                call, function = (
                    reply.calls[str(part.get("index", position))],
                    as_object(part.get("function")),
                )
                call.name += as_text(function.get("name"))
                call.arguments += as_text(function.get("arguments"))
            reply.finish = as_text(choice.get("finish_reason")) or reply.finish
        if usage := as_object(event.get("usage")):
            reply.prompt_tokens = as_count(usage.get("prompt_tokens")) or None
            reply.reply_tokens = as_count(usage.get("completion_tokens")) or None
            reply.cached_tokens = count_or_none(
                as_object(usage.get("prompt_tokens_details")), "cached_tokens"
            )


def count_or_none(owner: Json, key: str) -> int | None:
    value = owner.get(key)
    return value if type(value) is int and value >= 0 else None


def seconds_or_none(owner: Json, key: str, per_second: float = 1) -> float | None:
    value = owner.get(key)
    return value / per_second if isinstance(value, int | float) and 0 < value < 1e18 else None


def short_name(name: str) -> str:
    """Safe to publish: of a path, only the last part."""
    # Ollama names a hub's model hf.co/OWNER/REPO, and two owners' files of one name differ.
    name = HUB_PREFIX.sub("", name)
    parts = name.replace("\\", "/").rstrip("/").split("/")
    is_path = len(parts) > 2 or parts[0] in ("", ".", "..", "~") or name.lower().endswith(".gguf")
    return parts[-1] if is_path else name


def same_model(asked: str, name: str) -> bool:
    def bare(text: str) -> str:
        return text.lower().removesuffix(":latest").removesuffix(".gguf")

    return bare(short_name(asked)) in (bare(short_name(name)), bare(name.rpartition("/")[2]))
