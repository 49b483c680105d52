from itertools import takewhile

from hypothesis import given
from hypothesis import strategies as st

from harness.prompts.tokens import Tokens

pieces = st.lists(st.lists(st.integers(0, 1), max_size=4), max_size=5)


def joined(parts):
    return sum(map(Tokens.of, parts), Tokens()), [token for part in parts for token in part]


@given(pieces, st.none() | st.integers(-20, 20), st.none() | st.integers(-20, 20))
def test_slices_as_a_list_does(parts, start, stop):
    tokens, plain = joined(parts)
    assert tokens[start:stop].ids().tolist() == plain[start:stop]
    assert len(tokens[start:stop]) == len(plain[start:stop])


@given(pieces, pieces, pieces)
def test_the_shared_prefix_does_not_depend_on_the_cuts(common, first, second):
    (head, start), (a, rest_a), (b, rest_b) = joined(common), joined(first), joined(second)
    same = (x == y for x, y in zip(start + rest_a, start + rest_b, strict=False))
    assert (head + a).shared_with(head + b) == len(list(takewhile(bool, same)))
