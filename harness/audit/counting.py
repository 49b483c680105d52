"""The tokenizer and template that an audit counts with."""

import gc
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.models.names import STAND_IN_MODEL
from harness.models.resolve import open_model
from harness.prompts.probing import choose_template
from harness.prompts.renderer import Renderer

_KEPT_TOKENS = 500_000


@dataclass(frozen=True)
class Basis:
    """What the counts rest on. Token counts on different bases cannot be compared."""

    name: str
    default: bool
    template: str
    template_note: str | None


class Counting:
    """Hands out renderers, and replaces them before they have remembered a whole folder."""

    def __init__(self, model: str | None, chat_template: Path | None) -> None:
        self.model = open_model(model or STAND_IN_MODEL)
        self._template = cache(lambda thinks: choose_template(self.model, chat_template, thinks=thinks))
        chosen = self._template(True)
        self.basis = Basis(
            self.model.name if model else STAND_IN_MODEL, not model, chosen.source, chosen.note
        )
        # The default model stands in for a tokenizer only. Its window says nothing of the user's.
        self.window_tokens = self.model.window_tokens if model else None
        self._renderers: dict[bool, Renderer] = {}
        self._kept_tokens = 0

    def renderer(self, thinks: bool) -> Renderer:
        if thinks not in self._renderers:
            self._renderers[thinks] = Renderer(self.model, self._template(thinks).template)
        return self._renderers[thinks]

    def note_rendered(self, tokens: int) -> None:
        self._kept_tokens += tokens
        if self._kept_tokens > _KEPT_TOKENS:
            self.forget()

    def forget(self) -> None:
        self._renderers.clear()
        self._kept_tokens = 0
        # A renderer's caches refer back to it, and the collector does not know how large they are.
        gc.collect()
