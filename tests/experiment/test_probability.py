from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from harness.costs.memory import Settings
from harness.costs.ops import Clear, Feed
from harness.engines.worker import Worker
from harness.experiment.generation import Generator
from harness.experiment.host import Host
from harness.experiment.probability import name_probabilities
from harness.prompts.naming import Naming
from harness.prompts.probing import opens_thinking
from harness.prompts.tokens import Tokens
from harness.sessions.model import Message, ToolCall
from tests import tiny_models
from tests.conversations import EVERY_TEMPLATE, PREAMBLE, renderer_for, template_id

NAMES = ["read", "read_file", "read_file_2", "reader", "scan", "mcp__git__log", "_hidden"]
SETTINGS = Settings(1024)


@pytest.mark.parametrize("path", EVERY_TEMPLATE, ids=template_id)
def test_paths_are_how_calls_really_begin_and_none_begins_another(smol, path):
    renderer = renderer_for(smol, path)
    prompt = renderer.prompt(PREAMBLE, (Message("user", "Look at a.py."),))
    opening, paths = Naming(renderer).paths(prompt, NAMES)
    text = prompt.text + smol.tokenizer.decode(opening)
    assert not opens_thinking(prompt.text) or text.rfind("</think>") > text.rfind("<think>")
    for name, tokens in paths.items():
        written = renderer.reply(Message("assistant", "", calls=(ToolCall("call00001", name, {"key": "x"}),)))
        begun = smol.tokenizer.decode(opening + tokens)
        assert (
            smol.tokenizer.decode(written.ids())
            .removeprefix("</think>")
            .startswith(begun.removeprefix("</think>"))
        )
        assert name in begun and smol.tokenizer.decode(opening + tokens[:-1]).partition(name)[2] == ""
        assert begun.partition(name)[2]
        assert [other for other, longer in paths.items() if longer[: len(tokens)] == tokens] == [name]


@pytest.mark.parametrize("engine", tiny_models.ENGINES)
@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_the_tree_agrees_with_scoring_each_name_from_an_empty_cache(tiny, kind, engine):
    model, weights = tiny(kind, engine)
    renderer = renderer_for(model)
    prompt = renderer.prompt(PREAMBLE, (Message("user", "Look at a.py."),))
    opening, paths = Naming(renderer).paths(prompt, NAMES[:2] + NAMES[4:5])
    with closing(Host(model, weights, None)) as host:
        generator = Generator(host)
        found, unresolved = name_probabilities(
            paths, lambda path: generator.logits(SETTINGS, prompt, opening + path), dict.fromkeys(paths, 0.0)
        )
        host.start(SETTINGS)
        for name, path in paths.items():
            host.run([Clear(), Feed(prompt.tokens + Tokens.of(opening), 0)])
            total = 0.0
            for token in path:
                total += log_softmax(host.worker.logits())[token]
                host.worker.time_decode(Tokens.of([token]))
            assert np.log(found[name]) == pytest.approx(total, abs=0.02)
    assert unresolved == 0


@given(
    st.sets(st.lists(st.integers(1, 3), max_size=3).map(tuple), min_size=1),
    st.floats(0, 0.3),
    st.integers(0, 99),
)
def test_a_floor_loses_no_more_than_is_reported(stems, floor, seed):
    paths = {str(stem): (*stem, 0) for stem in stems}

    def logits_after(path):
        return 2 * np.random.default_rng([seed, *path]).normal(size=5).astype(np.float32)

    whole = {
        name: np.exp(sum(log_softmax(logits_after(path[:at]))[token] for at, token in enumerate(path)))
        for name, path in paths.items()
    }
    found, unresolved = name_probabilities(paths, logits_after, dict.fromkeys(paths, floor))
    assert found == pytest.approx({name: whole[name] for name in found}, rel=1e-4)
    lost = [whole[name] for name in whole.keys() - found.keys()]
    assert all(probability < floor for probability in lost)
    assert sum(lost) <= unresolved + 1e-6 <= 1 - sum(found.values()) + 2e-6


@pytest.mark.parametrize("engine", tiny_models.ENGINES)
def test_guesses_save_steps_and_change_no_token(tiny, engine):
    model, weights = tiny("dense", engine)
    prompt = renderer_for(model).prompt(PREAMBLE, (Message("user", "Look at a.py."),))
    with Worker(model, weights, SETTINGS, None) as worker:
        worker.run([Feed(prompt.tokens, 0)])
        plain = worker.generate(24, model.stop_ids)
    misleading = [*plain[:9], plain[9] ^ 1, *plain[10:]]
    with closing(Host(model, weights, None)) as host:
        generator = Generator(host)
        for hints in ([], [misleading], [plain]):
            steps = list(generator.reply(SETTINGS, prompt, 24, hints))
            assert steps[-1] == plain
            assert host.worker.depth_tokens() == len(prompt.tokens) + len(plain)
    assert len(steps) == 2
