"""The tokenizer in a tokenizer.json."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from harness.jsontext import encodable
from harness.models.markers import safe_markers

# An encoding takes about a hundred times the memory of its ids, so only a few are held at once.
_BATCH_TEXTS = 64


class JsonTokenizer:
    def __init__(self, definition: str, added_tokens: dict[str, Any] | None = None) -> None:
        """`added_tokens` is tokenizer_config.json's table by id, which may hold more than the definition."""
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.post_processor = None  # it would trim spaces from offsets
        for _, token in sorted((added_tokens or {}).items(), key=lambda item: int(item[0])):
            if self.id_of(token["content"]) is None:
                self._tokenizer.add_tokens([tokenizers.AddedToken(**token)])

    @cached_property
    def markers(self) -> tuple[str, ...]:
        added = [token for _, token in sorted(self._tokenizer.get_added_tokens_decoder().items())]
        # Whether such a token matches depends on what follows it, which a cut would take away.
        if any(token.single_word for token in added):
            return ()
        plain = (token.content for token in added if not (token.lstrip or token.normalized))
        return safe_markers(plain, (token.content for token in added))

    def id_of(self, token: str) -> int | None:
        token_id: int | None = self._tokenizer.token_to_id(token)
        return token_id

    def encode(self, text: str) -> NDArray[np.int32]:
        return self.encode_all([text])[0]

    def encode_all(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        return [
            np.array(encoding.ids, dtype=np.int32)
            for start in range(0, len(texts), _BATCH_TEXTS)
            for encoding in self._tokenizer.encode_batch_fast(
                [encodable(text) for text in texts[start : start + _BATCH_TEXTS]], add_special_tokens=False
            )
        ]

    def decode(self, ids: Sequence[int] | NDArray[np.int32]) -> str:
        return str(self._tokenizer.decode([int(token) for token in ids], skip_special_tokens=False))

    def token_starts(self, text: str) -> NDArray[np.int64]:
        offsets = self._tokenizer.encode(encodable(text), add_special_tokens=False).offsets
        return np.array([start for start, _ in offsets], dtype=np.int64)
