import json
import re
from pathlib import Path

import gguf
import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.models import open_model
from harness.models.json_tokenizer import JsonTokenizer
from harness.models.markers import safe_markers
from tests import tiny_models

PIECES = [
    *tiny_models.SPECIAL_TOKENS,
    "<|im_",
    "|>",
    " ",
    "  ",
    "\n",
    "\r\n",
    "the",
    " list",
    "12",
    "é",
    "😀",
    "\0",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text("abc <>|'.", max_size=4), max_size=20).map("".join)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Path(tiny_models.build("dense", "llama", tmp_path_factory.mktemp("tokenizers")))


@pytest.fixture(scope="module")
def from_json(built):
    return open_model(str(built.with_suffix(""))).tokenizer


@pytest.fixture(scope="module")
def from_gguf(built):
    pytest.importorskip("llama_cpp")
    return open_model(str(built)).tokenizer


@pytest.fixture(scope="module")
def sentencepiece(tmp_path_factory):
    pytest.importorskip("llama_cpp")
    path = tmp_path_factory.mktemp("sentencepiece") / "vocabulary.gguf"
    kinds = gguf.TokenType
    rows = [("<unk>", kinds.UNKNOWN), *((token, kinds.CONTROL) for token in tiny_models.SPECIAL_TOKENS)]
    rows += [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
    rows += [(token, kinds.NORMAL) for token in ("▁", "a", "b", "▁a", "ab", "▁ab")]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list([token for token, _ in rows])
    writer.add_token_types([kind for _, kind in rows])
    writer.add_token_scores([0.0] * len(rows))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return open_model(str(path)).tokenizer


def assert_cuts_change_nothing(tokenizer, text):
    pattern = "|".join(f"(?={re.escape(marker)})" for marker in tokenizer.markers)
    parts = re.split(pattern, text) if pattern else [text]
    assert np.concatenate(tokenizer.encode_all(parts)).tolist() == tokenizer.encode(text).tolist()


@given(TEXTS)
def test_both_tokenizers_agree(from_json, from_gguf, text):
    ids = from_json.encode(text)
    assert ids.dtype == from_gguf.encode(text).dtype == np.int32
    assert ids.tolist() == from_gguf.encode(text).tolist()
    assert from_json.decode(ids) == from_gguf.decode(ids) == text
    assert from_json.token_starts(text).tolist() == from_gguf.token_starts(text).tolist()


@given(TEXTS)
def test_cutting_at_markers_changes_nothing(from_json, from_gguf, sentencepiece, text):
    for tokenizer in (from_json, from_gguf, sentencepiece):
        assert set(tiny_models.SPECIAL_TOKENS) <= set(tokenizer.markers)
        assert_cuts_change_nothing(tokenizer, text)


@settings(max_examples=200)
@given(
    added=st.dictionaries(
        st.text("<>aA ", min_size=1, max_size=3), st.sets(st.integers(0, 3), max_size=1), max_size=4
    ),
    data=st.data(),
)
def test_markers_survive_awkward_added_tokens(added, data):
    vocabulary = {token: index for index, token in enumerate(["<", ">", "a", "▁", "▁a", "a<", "▁<"])}
    raw = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("▁", "a"), ("a", "<"), ("▁", "<")]))
    raw.normalizer = tokenizers.normalizers.Lowercase()
    raw.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    for content, flags in added.items():
        names = ("lstrip", "rstrip", "single_word", "normalized")
        raw.add_tokens([tokenizers.AddedToken(content, **{name: i in flags for i, name in enumerate(names)})])
    text = "".join(data.draw(st.lists(st.sampled_from([*added, *"<>aA "]), max_size=12)))
    assert_cuts_change_nothing(JsonTokenizer(raw.to_str()), text)


def test_overlapping_tokens_are_not_markers():
    tokens = ["<a>", "x<a>y", "[b", "b]", "||", "<c>", "<c>>", " <d>", "<e>"]
    assert safe_markers(tokens, tokens) == ("x<a>y", "<c>>", "<e>")


def test_offsets_skip_the_space_that_sentencepiece_adds(sentencepiece):
    assert sentencepiece.token_starts("ab ab<|im_end|>aé").tolist() == [0, 2, 5, 15, 16, 16]


def test_half_an_emoji_and_unknown_ids_are_harmless(from_json, from_gguf):
    for tokenizer in (from_json, from_gguf):
        assert tokenizer.decode(tokenizer.encode("a\ud83db")) == "a\ufffdb"
        assert tokenizer.decode([10**6]) == ""


def test_a_large_batch_keeps_its_order(from_json, from_gguf):
    texts = [f"{number} bottles " * 50 for number in range(200)]
    for tokenizer in (from_json, from_gguf):
        assert [tokenizer.decode(ids) for ids in tokenizer.encode_all(texts)] == texts


def test_truncation_padding_and_bos_are_ignored(built, from_json):
    raw = tokenizers.Tokenizer.from_file(str(built.with_suffix("") / "tokenizer.json"))
    raw.enable_truncation(4)
    raw.enable_padding(length=64)
    raw.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    text = "one two three four five six"
    assert JsonTokenizer(raw.to_str()).encode(text).tolist() == from_json.encode(text).tolist()


def test_tokens_listed_only_in_the_settings_are_added(built):
    definition = (built.with_suffix("") / "tokenizer.json").read_text()
    size = len(json.loads(definition)["model"]["vocab"])
    tokenizer = JsonTokenizer(definition, {str(size): {"content": "<tool_call>", "normalized": False}})
    assert tokenizer.encode("<tool_call>").tolist() == [size]
