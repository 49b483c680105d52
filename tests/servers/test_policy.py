"""Our default cache policy beside the servers that it stands for."""

import random
import subprocess
from typing import NamedTuple

import pytest

from harness.context.condition import Condition
from harness.context.filler import filler
from harness.costs.cache import open_cache
from harness.costs.memory import Settings
from harness.experiment.plan import turns_of
from harness.models import open_model
from harness.prompts.probing import choose_template
from harness.prompts.renderer import Renderer
from harness.prompts.tokens import Tokens
from harness.sessions.model import Message, Preamble, Section
from tests.servers import real

WORD, REPLY_TOKENS = " value", 3
ACTIONS = ("append", "result", "repeat", "append", "edit", "switch", "switch", "nudge")


class Difference(NamedTuple):
    departs: bool
    """The prompt does not repeat or extend its conversation's last one."""
    our_tokens: int
    their_tokens: int


def requests(count, chars):
    """Three conversations, two of them with one system text, taking turns."""
    chance = random.Random(0)
    preambles = [Preamble((Section("s", "system_prompt", f"{n} {filler(chars, n)}"),), ()) for n in (1, 1, 2)]
    histories, current = [(), (), ()], 0
    for number in range(count):
        action = chance.choice(ACTIONS)
        current = chance.randrange(3) if action == "switch" else current
        history, text = histories[current], f"{number} {filler(chance.randrange(chars), number)}."
        if not history:
            history = (Message("user", text),)
        elif action == "edit":
            history = (*history[: 2 * chance.randrange(len(history) // 2 + 1)], Message("user", text))
        elif action == "nudge":
            history = (*history[:-1], Message(history[-1].role, history[-1].text[:-2] + "!"))
        elif action != "repeat":
            role = "tool" if action == "result" else "user"
            history = (*history, Message("assistant", WORD * REPLY_TOKENS), Message(role, text))
        histories[current] = history
        yield len(history) == 1 or action in ("edit", "nudge"), preambles[current], history


def differences(server, name, count, chars):
    model = open_model(name)
    renderer = Renderer(model, choose_template(model).template)
    cache = open_cache(Condition().cache_policy, model, Settings(8192))
    (word,) = model.tokenizer.encode(WORD).tolist()
    for departs, preamble, history in requests(count, chars):
        prompt = renderer.prompt(preamble, history)
        messages = [{"role": "system", "content": preamble.system_text}]
        messages += [{"role": message.role, "content": message.text} for message in history]
        # The bias makes the server write the very reply that the next request holds.
        body = {"messages": messages, "max_tokens": REPLY_TOKENS, "temperature": 0, "logit_bias": {word: 100}}
        usage = server.ask("/v1/chat/completions", body).json()["usage"]
        assert usage["prompt_tokens"] == len(prompt.tokens)
        ours = cache.serve(prompt.tokens, Tokens.of([word] * REPLY_TOKENS), turns_of(prompt))
        if (theirs := usage["prompt_tokens_details"]["cached_tokens"]) != ours.reused_tokens:
            yield Difference(departs, ours.reused_tokens, theirs)


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_mlx_server(tmp_path, kind):
    name = real.tiny_model(kind, "mlx", tmp_path)
    with real.mlx_server(name, tmp_path / "home") as server:
        assert list(differences(server, name, 40, 200)) == []


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_llama_server(tmp_path, kind):
    name = real.tiny_model(kind, "llama", tmp_path)
    with real.llama_server(name, tmp_path / "home") as server:
        found = list(differences(server, name, 40, 1200))
    options = subprocess.run([real.on_path("llama-server"), "--help"], capture_output=True, text=True).stdout
    if kind == "hybrid" and "--checkpoint-min-step" not in options:
        # Older builds have no checkpoint at a user's message, so they step further back from a change.
        found = [each for each in found if not (each.departs and each.their_tokens < each.our_tokens)]
    assert found == []
