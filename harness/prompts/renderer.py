"""Requests to token ids, in time near the length of the session instead of its square.

Three shortcuts do it. Text is cut before special tokens, where the tokenizer would cut it anyway, and
each distinct piece is tokenised once. A request that extends the previous one is rendered by
finding what the new messages change in a short excerpt, then making that change to the previous
prompt. And a long one that changes earlier text is joined from blocks, each rendered once.
Templates may rewrite history, so `checked` compares such prompts with full renderings.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import TypeVar

from harness.models.model import Model
from harness.prompts import probing
from harness.prompts.blocks import Blocks
from harness.prompts.edits import Edits, common_prefix_chars
from harness.prompts.template import Template
from harness.prompts.tokens import Ids, Tokens
from harness.sessions.model import History, Message, Preamble

T = TypeVar("T")
_OPENING = (Message("user", "Go on."),)
_FEWEST_MESSAGES_TO_JOIN = 32
_HALF_A_TAG = re.compile(r"<[^<>]*\Z")


@dataclass(frozen=True, eq=False)
class Prompt:
    preamble: Preamble
    messages: History
    texts: tuple[str, ...]
    """The text of each of `tokens.pieces`."""
    tokens: Tokens
    user_starts: tuple[int, ...]
    """Where users' messages start, in tokens. Servers put their checkpoints there."""
    user_header_tokens: int
    """How far into a user's message their first word is."""
    edits: int
    """How many edits this prompt is from a full rendering."""

    @property
    def text(self) -> str:
        return "".join(self.texts)


class Renderer:
    def __init__(self, model: Model, template: Template) -> None:
        self.tokenizer = model.tokenizer
        self.template = template
        exchange = (probing.USER, probing.CALL, probing.RESULT, probing.REPLY, probing.LATER_USER)
        sample = template.render(probing.PREAMBLE, exchange)
        markers = [re.escape(marker) for marker in model.tokenizer.markers if marker in sample]
        self._marker = re.compile("|".join(markers) or "(?!)")
        header, self._user_start = _user_header(template, sample)
        self._header_tokens = self.text_tokens(header)
        self._ids: dict[str, tuple[str, Ids]] = {}
        self._prompts: dict[tuple[Preamble, History], Prompt] = {}
        self._last: Prompt | None = None
        self._to_check: set[Prompt] = set()
        self._editing = True
        self._edits = Edits(template)
        self._blocks = Blocks(template)
        self._block_tokens = cache(self._tokenise_block)
        self._joined: tuple[Prompt, set[str]] | None = None
        """The newest prompt that was joined from blocks, and those of them that are yet to be checked."""
        self._checked_blocks: set[str] = set()
        self.reply = cache(self._render_reply)
        self.preamble_tokens = cache(lambda preamble: len(self.preamble_ids(preamble)))

    def checked(self, work: Callable[[], T]) -> T:
        """Run `work`, which asks for prompts. If an edit proves wrong, run it again without edits."""
        result = work()
        self._check_joined()
        prompts, self._to_check = self._to_check, set()
        if all(p.text == self.template.render(p.preamble, p.messages) for p in prompts):
            return result
        self._editing = False
        self._prompts.clear()
        return work()

    def prompt(self, preamble: Preamble, messages: History) -> Prompt:
        prompt = self._prompts.get((preamble, messages))
        if prompt is None:
            # Each edit of a joined prompt would start a chain, and each chain costs a full rendering.
            joining = self._joined and self._joined[0] is self._last
            prompt = (
                (None if joining else self._by_editing(preamble, messages))
                or self._by_joining(preamble, messages)
                or self._in_full(preamble, messages)
            )
            self._prompts[preamble, messages] = prompt
        self._last = prompt
        return prompt

    def preamble_prompt(self, preamble: Preamble) -> str:
        """All that comes before the user's first word."""
        return self.template.render(preamble, (probing.USER,)).rpartition(probing.USER.text)[0]

    def text_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text))

    def preamble_ids(self, preamble: Preamble) -> Ids:
        return self.tokenizer.encode(self.preamble_prompt(preamble))

    def _render_reply(self, reply: Message) -> Tokens:
        """The tokens that the model would have generated, up to the one that ends its turn."""
        before = self.template.render(probing.PREAMBLE, _OPENING)
        after = self.template.render(probing.PREAMBLE, (*_OPENING, reply), open_reply=False)
        if not after.startswith(before):
            # Some templates open a reply differently from how they show it, or move the preamble.
            # A reply of one known word shows where the reply itself starts.
            known = self.template.render(probing.PREAMBLE, (*_OPENING, probing.REPLY), open_reply=False)
            shared = after[: max(common_prefix_chars(text, after) for text in (before, known))]
            before = _HALF_A_TAG.sub("", shared)
        return self._tokenise(after[len(before) :].rstrip())[1]

    def _in_full(self, preamble: Preamble, messages: History) -> Prompt:
        tokenised = self._tokenise_block(self.template.render(preamble, messages))
        return Prompt(preamble, messages, *tokenised, self._header_tokens, 0)

    def _by_editing(self, preamble: Preamble, messages: History) -> Prompt | None:
        last = self._last
        if not (self._editing and last and last.preamble is preamble):
            return None
        edit = self._edits.between(last.messages, messages)
        if edit is None:
            return None
        removed, appended = edit
        kept, tail = len(last.texts), ""
        while kept and len(tail) <= len(removed):
            kept -= 1
            tail = last.texts[kept] + tail
        # One more piece, so that the special token at the cut is certainly whole.
        if kept:
            kept -= 1
            tail = last.texts[kept] + tail
        if not tail.endswith(removed):
            return None
        tail = tail[: len(tail) - len(removed)] + appended
        head = Tokens(last.tokens.pieces[:kept], len(last.tokens) - sum(map(len, last.tokens.pieces[kept:])))
        texts, tokens = self._tokenise(tail)
        user_starts = last.user_starts[: bisect_left(last.user_starts, len(head))]
        user_starts += self._user_starts(tail, texts, tokens, len(head))
        prompt = Prompt(
            preamble,
            messages,
            last.texts[:kept] + texts,
            head + tokens,
            user_starts,
            self._header_tokens,
            last.edits + 1,
        )
        # Check the newest prompt of each chain, and those 1, 2, 4, 8... edits along it.
        if last.edits.bit_count() > 1:
            self._to_check.discard(last)
        self._to_check.add(prompt)
        return prompt

    def _by_joining(self, preamble: Preamble, messages: History) -> Prompt | None:
        if not self._editing or len(messages) < _FEWEST_MESSAGES_TO_JOIN:
            return None
        blocks = self._blocks.texts(preamble, messages)
        if not blocks or not all(map(self._marker.match, blocks[1:])):
            return None
        texts, tokens, starts = zip(*map(self._block_tokens, blocks), strict=True)
        offsets = list(accumulate((part.count for part in tokens), initial=0))
        prompt = Prompt(
            preamble,
            messages,
            tuple(chain.from_iterable(texts)),
            Tokens(tuple(chain.from_iterable(part.pieces for part in tokens)), offsets[-1]),
            tuple(offset + at for offset, found in zip(offsets, starts, strict=False) for at in found),
            self._header_tokens,
            0,
        )
        # Each inner block is checked once, in the last prompt of a row that holds it.
        inner = set(blocks[1:-2])
        if self._joined and not self._joined[1] <= inner:
            self._check_joined()
        self._joined = prompt, inner - self._checked_blocks
        return prompt

    def _check_joined(self) -> None:
        if self._joined:
            self._to_check.add(self._joined[0])
            self._checked_blocks |= self._joined[1]
            self._joined = None

    def _tokenise_block(self, text: str) -> tuple[tuple[str, ...], Tokens, tuple[int, ...]]:
        texts, tokens = self._tokenise(text)
        return texts, tokens, self._user_starts(text, texts, tokens, 0)

    def _tokenise(self, text: str) -> tuple[tuple[str, ...], Tokens]:
        cuts = [0, *(found.start() for found in self._marker.finditer(text) if found.start()), len(text)]
        texts = [text[start:end] for start, end in pairwise(cuts)]
        if new := list({piece for piece in texts if piece not in self._ids}):
            self._ids.update(zip(new, zip(new, self.tokenizer.encode_all(new), strict=True), strict=True))
        stored, pieces = zip(*(self._ids[piece] for piece in texts), strict=True)
        return stored, Tokens(pieces, sum(map(len, pieces)))

    def _user_starts(self, text: str, texts: tuple[str, ...], tokens: Tokens, offset: int) -> tuple[int, ...]:
        chars = accumulate(map(len, texts), initial=0)
        token_at = dict(zip(chars, accumulate(map(len, tokens.pieces), initial=offset), strict=True))
        return tuple(
            token_at[at] for found in self._user_start.finditer(text) if (at := found.start()) in token_at
        )


def _user_header(template: Template, sample: str) -> tuple[str, re.Pattern[str]]:
    """What opens a user's message, and a pattern for it that passes over tool results sent in that role."""
    between = sample.rpartition(probing.LATER_USER.text)[0].rpartition(probing.REPLY.text)[2]
    closing = probing.separators(template).get("after_reply", "")
    opening = between.removeprefix(closing).lstrip()
    if not opening or probing.SENTINEL in opening:
        return "", re.compile("(?!)")
    before_result = sample.partition(probing.RESULT.text)[0].rpartition(probing.SENTINEL)[2]
    result_tag = before_result.partition(opening)[2]
    return opening, re.compile(re.escape(opening) + (f"(?!{re.escape(result_tag)})" if result_tag else ""))
