"""The tokens with which a model opens a call and names each tool."""

from collections.abc import Iterable
from functools import cache

from harness.prompts import probing
from harness.prompts.renderer import Renderer
from harness.prompts.tokens import Tokens

Path = tuple[int, ...]


class Naming:
    def __init__(self, renderer: Renderer) -> None:
        self._tokenizer = renderer.tokenizer
        written = self._tokenizer.decode(renderer.reply(probing.CALL).ids())
        self._before, _, self._after = written.partition(probing.TOOL.name)
        self._path_of = cache(self._find_path)

    def paths(self, names: Iterable[str]) -> tuple[Path, dict[str, Path]]:
        """The opening that all calls share, and each name's tokens after it."""
        whole = {name: self._path_of(name) for name in names}
        before = Tokens.of(self._tokenizer.encode(self._before))
        size_tokens = min(before.shared_with(Tokens.of(path)) for path in whole.values())
        opening = tuple(before[:size_tokens].ids().tolist())
        return opening, {name: path[size_tokens:] for name, path in whole.items()}

    def _find_path(self, name: str) -> Path:
        """Tokenised in its place, since a name may merge with the marks around it.

        It ends with the first token that goes past the name, which is what parts `read` from `read_file`.
        """
        named = self._before + name
        ids = self._tokenizer.encode(named + self._after).tolist()
        texts = (self._tokenizer.decode(ids[:end]) for end in range(1, len(ids) + 1))
        past = (end for end, text in enumerate(texts, 1) if text.startswith(named) and text != named)
        return tuple(ids[: next(past, len(ids))])
