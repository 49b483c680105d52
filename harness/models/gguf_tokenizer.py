"""The tokenizer in a GGUF file, run by llama.cpp itself."""

import ctypes
import logging
import os
import tempfile
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from harness.jsontext import encodable
from harness.models.markers import character_starts, safe_markers

_ADDED = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL
    | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
    | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
)


class GgufTokenizer:
    def __init__(self, gguf_without_tensors: bytes) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)
        parameters = llama_cpp.llama_model_default_params()
        parameters.vocab_only = True
        # An empty list of devices, so that counting tokens does not open the GPU.
        no_devices = (ctypes.c_void_p * 1)()
        parameters.devices = ctypes.addressof(no_devices)
        with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
            file.write(gguf_without_tensors)
            file.flush()
            model = llama_cpp.llama_model_load_from_file(os.fsencode(file.name), parameters)
        if not model:
            raise ValueError("llama.cpp refused the file")
        weakref.finalize(self, llama_cpp.llama_model_free, model)
        vocabulary = llama_cpp.llama_model_get_vocab(model)
        if not vocabulary or not llama_cpp.llama_vocab_type(vocabulary):
            raise ValueError("the file has no vocabulary")
        self._vocabulary = vocabulary
        self._ids = range(llama_cpp.llama_vocab_n_tokens(vocabulary))
        self._pieces: dict[int, bytes] = {}
        self.bos_token = self.decode([llama_cpp.llama_vocab_bos(vocabulary)])
        self.eos_token = self.decode([llama_cpp.llama_vocab_eos(vocabulary)])
        self.stop_ids = frozenset(i for i in self._ids if llama_cpp.llama_vocab_is_eog(vocabulary, i))

    @cached_property
    def markers(self) -> tuple[str, ...]:
        added = {
            llama_cpp.llama_vocab_get_text(self._vocabulary, token).decode(errors="replace"): attributes
            for token in self._ids
            if (attributes := llama_cpp.llama_vocab_get_attr(self._vocabulary, token)) & _ADDED
        }
        plain = (
            text for text, attributes in added.items() if not attributes & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP
        )
        return safe_markers((text for text in plain if "\ufffd" not in text), added)

    def encode(self, text: str) -> NDArray[np.int32]:
        data = encodable(text).encode()
        count = -(len(data) + 16)
        while count < 0:  # a negative count is the room needed
            ids = (llama_cpp.llama_token * -count)()
            count = llama_cpp.llama_tokenize(self._vocabulary, data, len(data), ids, len(ids), False, True)
        return np.array(memoryview(ids)[:count], dtype=np.int32)

    def encode_all(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        if sum(map(len, texts)) < 2**16:
            return [self.encode(text) for text in texts]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(self.encode, texts))

    def _piece(self, token: int) -> bytes:
        if token not in self._pieces and token in self._ids:  # llama.cpp aborts on an id out of range
            size_bytes = -64
            while size_bytes < 0:
                buffer = ctypes.create_string_buffer(-size_bytes)
                size_bytes = llama_cpp.llama_token_to_piece(
                    self._vocabulary, token, buffer, len(buffer), 0, True
                )
            self._pieces[token] = buffer.raw[:size_bytes]
        return self._pieces.get(token, b"")

    def decode(self, ids: Sequence[int] | NDArray[np.int32]) -> str:
        return b"".join(self._piece(int(token)) for token in ids).decode(errors="replace")

    def token_starts(self, text: str) -> NDArray[np.int64]:
        return character_starts(text, map(self._piece, self.encode(text).tolist()))
