"""A prompt's text as blocks that are each rendered once, for histories that change in the middle.

A block is a reply with all that follows it up to the next reply. Most templates write one the same
wherever it stands, except that its reasoning may go once a later reply or user message ends its turn.
"""

from functools import cache, cached_property
from itertools import pairwise

from harness.prompts import probing
from harness.prompts.template import Template, TemplateRefusal
from harness.sessions.model import History, Message, Preamble

_OPENING = (probing.USER,)
_WORKING = (probing.CALL, probing.RESULT)
# What stands in for the rest of the history, by whether it has a final reply and a user message.
_LATER: dict[tuple[bool, bool], History] = {
    (False, False): _WORKING,
    (False, True): (*_WORKING, probing.LATER_USER),
    (True, False): (probing.REPLY, Message("system", "Go on.")),
    (True, True): (probing.REPLY, probing.LATER_USER),
}
_THOUGHT = Message("assistant", "Looking.", "I should look.", probing.CALL.calls)
_ANSWER = Message("assistant", "Found.", "That is all.")
_TRIAL = (
    *(probing.USER, _THOUGHT, probing.RESULT, _THOUGHT, probing.RESULT, _ANSWER, probing.LATER_USER),
    *(_THOUGHT, probing.RESULT, probing.LATER_USER, _THOUGHT, probing.RESULT, *_WORKING),
)


class Blocks:
    def __init__(self, template: Template) -> None:
        self._template = template
        self._closed = cache(lambda preamble, history: template.render(preamble, history, open_reply=False))
        self._block = cache(self._render_block)

    def texts(self, preamble: Preamble, messages: History) -> list[str] | None:
        """They join to the prompt, unless the template does something unusual. None where it is known to."""
        return self._texts(preamble, messages) if self._suits_template else None

    @cached_property
    def _suits_template(self) -> bool:
        trials = (_TRIAL[:end] for end in (7, 10, len(_TRIAL)))
        try:
            return all(
                "".join(self._texts(probing.PREAMBLE, t) or ()) == self._template.render(probing.PREAMBLE, t)
                for t in trials
            )
        except TemplateRefusal:
            return False

    def _texts(self, preamble: Preamble, messages: History) -> list[str] | None:
        starts = [at for at, message in enumerate(messages) if message.role == "assistant"]
        if not starts or not starts[0]:
            return None
        texts, later = [], None
        has_reply = has_user = False
        for end, start in pairwise([len(messages), *reversed(starts)]):
            found = self._block(messages[start:end], later)
            if found is None:
                return None
            texts.append(found[0])
            has_reply, has_user = has_reply or not messages[start].calls, has_user or found[1]
            later = has_reply, has_user
        return [self._closed(preamble, messages[: starts[0]]), *reversed(texts)]

    def _render_block(self, block: History, later: tuple[bool, bool] | None) -> tuple[str, bool] | None:
        """Its text, and whether it has a user message. `later` is None for the last block."""
        before = self._closed(probing.PREAMBLE, _OPENING)
        try:
            if later:
                rest = _LATER[later]
                after = self._closed(probing.PREAMBLE, _OPENING + rest)[len(before) :]
                text = self._template.render(probing.PREAMBLE, _OPENING + block + rest, open_reply=False)
            else:
                after, text = "", self._template.render(probing.PREAMBLE, _OPENING + block)
        except TemplateRefusal:
            return None
        if not (text.startswith(before) and text.endswith(after)):
            return None
        notices = ("user", "system") if self._template.notices_as_user else ("user",)
        return text[len(before) : len(text) - len(after)], any(m.role in notices for m in block)
