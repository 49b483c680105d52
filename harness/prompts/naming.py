"""The tokens with which a model opens a call and names each tool."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from harness.prompts import probing
from harness.prompts.renderer import Prompt, Renderer
from harness.prompts.tokens import Tokens

Path = tuple[int, ...]


class Naming:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer, self._tokenizer = renderer, renderer.tokenizer
        self._path_of = cache(self._find_path)
        written = renderer.reply(probing.CALL)
        self._before = self._tokenizer.decode(written.ids()).partition(probing.TOOL.name)[0]
        self._opening = written[: self._tokens_within(written, self._before)]

    def paths(self, prompt: Prompt, names: Iterable[str]) -> tuple[Path, dict[str, Path]]:
        """The opening that all calls share, and each name's tokens after it."""
        whole = {name: self._path_of(name) for name in names}
        size_tokens = min(self._opening.shared_with(Tokens.of(path)) for path in whole.values())
        opening = self._opening[:size_tokens]
        if probing.opens_thinking(prompt.text) and "</think>" not in self._before:
            opening = Tokens.of(self._tokenizer.encode("</think>")) + opening
        return tuple(opening.ids().tolist()), {name: path[size_tokens:] for name, path in whole.items()}

    def _find_path(self, name: str) -> Path:
        """Tokenised in its place, since a name may merge with the marks around it.

        It ends with the first token that goes past the name, which is what parts `read` from `read_file`.
        """
        written = self._renderer.reply(
            replace(probing.CALL, calls=(replace(probing.CALL.calls[0], name=name),))
        )
        return tuple(written[: self._tokens_within(written, self._before + name) + 1].ids().tolist())

    def _tokens_within(self, tokens: Tokens, start: str) -> int:
        """How many of the tokens it takes, at most, to stay within this start of their text."""
        ends = range(1, len(tokens) + 1)
        return bisect_right(ends, len(start), key=lambda end: len(self._tokenizer.decode(tokens[:end].ids())))
