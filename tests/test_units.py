import pytest

from harness.errors import UserError
from harness.units import parse_bytes, parse_tokens


@pytest.mark.parametrize("text", ["8192", "8k", " 8 K ", "8,192", "8_192", "8.0k"])
def test_tokens_as_people_type_them(text):
    assert parse_tokens(text) == 8192


@pytest.mark.parametrize(
    ("text", "size"), [("24GB", 24 * 10**9), ("1.5 gib", 3 * 2**29), ("2G", 2**31), ("5000000", 5 * 10**6)]
)
def test_bytes_as_people_type_them(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize("text", ["", "-1", "8.192", "8,19", "1e9", "lots", "9" * 400 + "k"])
def test_anything_else_is_refused(text):
    for parse in (parse_tokens, parse_bytes):
        with pytest.raises(UserError):
            parse(text)
