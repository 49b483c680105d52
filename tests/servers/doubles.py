"""Servers that cannot run here, written from their documentation. A token is four characters."""

import json
import threading
from contextlib import contextmanager
from os.path import commonprefix

from tests.recording.servers import Server

CHAT = "/v1/chat/completions"


def event(**fields):
    return f"data: {json.dumps(fields, ensure_ascii=False)}\n\n".encode()


def delta(finish=None, **fields):
    return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])


class Double:
    """A plain OpenAI-compatible server, which remembers every prompt."""

    window_tokens = 4096
    deltas = (delta(role="assistant", content=""), delta(content="Hi\u2028there"), delta("stop"))

    def __init__(self):
        self.prompts = []
        self.fault = lambda handler, body: False

    def pages(self):
        return {"/v1/models": {"data": [{"id": "some/model", "owned_by": "organization_owner"}]}}

    def usage(self, tokens, cached_tokens):
        return {"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": cached_tokens}}

    def missing(self, handler):
        handler.reply({"error": "Not found"}, 404)

    def __call__(self, handler):
        if handler.path != CHAT:
            page = self.pages().get(handler.path)
            return handler.reply(page) if page else self.missing(handler)
        body = json.loads(handler.body)
        if not self.fault(handler, body):
            self.chat(handler, body)

    def chat(self, handler, body):
        prompt = self.render(body)
        cached_tokens = max((len(commonprefix([prompt, old])) // 4 for old in self.prompts), default=0)  # noqa: RUF071
        self.prompts.append(prompt)
        usage = event(choices=[], usage=self.usage(len(prompt) // 4, cached_tokens))
        handler.stream(b": keepalive\n\n", *self.deltas, usage, b"data: [DONE]\n\n", b"")

    def render(self, body):
        return json.dumps(body.get("tools")) + "".join(map(json.dumps, body["messages"]))


class LmStudio(Double):
    """Loads a model when it is first asked, gives no cached count, and drops the middle of a long prompt."""

    deltas = (
        delta(tool_calls=[{"index": 0, "id": "1", "function": {"name": "read", "arguments": ""}}]),
        delta(tool_calls=[{"index": 0, "function": {"arguments": '{"pa'}}]),
        delta(tool_calls=[{"index": 0, "function": {"arguments": 'th": "a"}'}}]),
        delta("tool_calls"),
    )

    def pages(self):
        instance = {"id": "some/model", "config": {"context_length": self.window_tokens}}
        model = {"type": "llm", "key": "some/model", "loaded_instances": [instance] if self.prompts else []}
        return super().pages() | {"/api/v1/models": {"models": [model | {"max_context_length": 262144}]}}

    def missing(self, handler):
        handler.reply({"error": "Unexpected endpoint or method."})

    def usage(self, tokens, cached_tokens):
        return {"prompt_tokens": tokens}

    def render(self, body):
        while len(prompt := super().render(body)) // 4 >= self.window_tokens:
            del body["messages"][2]
        return prompt


class Omlx(Double):
    """Reuses whole blocks, and times itself."""

    block_tokens = 64

    def pages(self):
        entry = {"id": "model", "owned_by": "omlx", "max_model_len": self.window_tokens}
        return {"/v1/models": {"data": [entry]}}

    def usage(self, tokens, cached_tokens):
        cached_tokens -= cached_tokens % self.block_tokens
        seconds = round((tokens - cached_tokens) / 100, 2)
        return super().usage(tokens, cached_tokens) | {"prompt_eval_duration": seconds}

    def chat(self, handler, body):
        if len(self.render(body)) // 4 > self.window_tokens:
            return handler.reply({"error": {"message": "Prompt too long: more than the limit"}}, 400)
        return super().chat(handler, body)


@contextmanager
def serving(double):
    with Server() as server:
        server.script = double
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        double.url, double.received = f"http://127.0.0.1:{server.server_port}/v1", server.received
        try:
            yield double
        finally:
            server.shutdown()
