"""Has the model under test write summaries and notes while a run is planned."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.context.condition import CannotBuild
from harness.context.filler import sized_filler
from harness.context.helpers import Write
from harness.costs.memory import Settings
from harness.engines.budget import memory_budget
from harness.engines.worker import EngineStopped
from harness.experiment.generation import Generator, reply_opening
from harness.experiment.host import Host
from harness.models.cache import cached
from harness.models.model import Model
from harness.models.weights import fetch_weights
from harness.prompts.renderer import Prompt, Renderer
from harness.sessions.model import Message, Request


@contextmanager
def model_writer(
    model: Model, renderer: Renderer, window_tokens: int, thinking_tokens: int
) -> Iterator[Write]:
    """Replies are kept on disk, readable only by the user, so that a resumed run plans the same prompts."""
    weights, guard_bytes = fetch_weights(model), memory_budget(model.engine).usable_bytes

    def generate(prompt: Prompt, limit_tokens: int) -> str:
        opening = reply_opening(prompt)
        room_tokens = min(limit_tokens + thinking_tokens, window_tokens - len(prompt.tokens))
        if room_tokens <= 0:
            raise CannotBuild("the request for a summary or note does not fit the window")
        output = ""
        try:
            for ids in generator.reply(Settings(window_tokens), prompt, room_tokens):
                output = opening + model.tokenizer.decode([i for i in ids if i not in model.stop_ids])
                if renderer.text_tokens(_as_reply(output).text) >= limit_tokens:
                    break
        except EngineStopped as stopped:
            raise CannotBuild(
                f"the model stopped while writing a summary or note ({stopped.outcome})"
            ) from stopped
        return output

    def write(request: Request, limit_tokens: int) -> Message:
        prompt = renderer.prompt(request.preamble, request.messages)

        def fill(folder: Path) -> None:
            (folder / "reply").touch(0o600)
            (folder / "reply").write_bytes(generate(prompt, limit_tokens).encode())

        digest = hashlib.sha256(prompt.tokens.ids().tobytes()).hexdigest()
        key = (weights.sha256, digest, limit_tokens, thinking_tokens, window_tokens)
        return _as_reply((cached("summaries", key, None, fill) / "reply").read_bytes().decode())

    with closing(Host(model, weights, guard_bytes)) as host:
        generator = Generator(host)
        yield write


@contextmanager
def filler_writer(renderer: Renderer) -> Iterator[Write]:
    """As long as the model's summary or note could be, for a plan that may not run the model."""
    yield lambda _, limit_tokens: Message("assistant", sized_filler(limit_tokens, renderer.text_tokens, 0))


def _as_reply(output: str) -> Message:
    if not output.lstrip().startswith("<think>"):
        return Message("assistant", output.strip())
    reasoning, _, text = output.partition("<think>")[2].partition("</think>")
    return Message("assistant", text.strip(), reasoning.strip())
