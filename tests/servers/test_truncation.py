from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from harness.experiment.served.truncation import Truncation
from harness.sessions.model import Message, Preamble

PREAMBLE = Preamble((), ())


def prompt(messages, our_tokens):
    return SimpleNamespace(preamble=PREAMBLE, messages=tuple(messages), tokens=range(our_tokens))


@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 400), st.floats(1, 6), st.booleans()), max_size=8)
)
def test_no_tokenizer_or_dropped_reasoning_looks_like_truncation(turns):
    truncation, messages, text_tokens, thought_tokens = Truncation(exact=False), [], 1, 0
    for words, thoughts, tokens_per_word, drops in turns:
        messages.append(Message("assistant", "word " * words, "thought " * thoughts))
        text_tokens += int(words * tokens_per_word)
        thought_tokens = 0 if drops else thought_tokens + 2 * thoughts
        assert not truncation.found(prompt(messages, 10 * text_tokens), text_tokens + thought_tokens, None)


def test_the_servers_own_tokenizer_shows_a_small_cut():
    whole = prompt([Message("user", "a word")], 4000)
    assert Truncation(exact=True).found(whole, 3850, None)
    assert not Truncation(exact=True).found(whole, 3990, None)
    assert not Truncation(exact=False).found(whole, 3850, None)
    assert Truncation(exact=False).found(whole, 3850, window_tokens=3850)
