"""Steps on tool results that depend on the rest of the history: retries, changes, the cap and notes.

They are applied to whatever a history rule keeps, so a result never refers to one that is gone.
"""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from harness.context.compaction import Written, note_request
from harness.context.condition import Condition
from harness.context.cutting import Size, capped_result, cut
from harness.context.exchanges import Exchange, answered, last_reply_at, spans, with_text
from harness.context.extracts import extractive_note
from harness.context.helpers import Write
from harness.context.kinds import has_failed, signature, source_of
from harness.sessions.model import History, Message, ToolCall

AXES = ("retries", "repeat_results", "result_cap_tokens", "used_results")
NOTE_TOKENS = 64
_MAX_DIFF_LINES = 5000
"""Comparing lines can take time in the square of their number."""


def is_retry(before: Exchange, after: Exchange) -> bool:
    """The same calls, which failed both times."""
    if len(before) < 2 or len(before) != len(after):
        return False
    same = list(map(signature, before[0].calls)) == list(map(signature, after[0].calls))
    return same and all(map(has_failed, (*before[1:], *after[1:])))


class View:
    def __init__(self, condition: Condition, count_tokens: Size) -> None:
        self._condition, self._count_tokens = condition, count_tokens
        self._is_active = condition.changes(AXES)
        self._is_retry = cache(is_retry)
        self._calls = cache(lambda exchange: {r: (call, signature(call)) for call, r in answered(exchange)})
        self._shown = cache(self._shown_result)
        self._note = cache(self._extracted)
        self._written: dict[Message, Message] = {}

    def __call__(self, history: History) -> History:
        return tuple(filter(None, self.aligned(history))) if self._is_active else history

    def aligned(self, history: History) -> Sequence[Message | None]:
        """Each message as it is sent, or None where it is left out."""
        if not self._is_active:
            return history
        condition = self._condition
        shown: list[Message | None] = list(history)
        used_before = last_reply_at(history) if condition.used_results == "note" else 0
        drops_retries, diffs = condition.retries != "recorded", condition.repeat_results == "changes"
        earlier: dict[str, Message] = {}
        before: Exchange = ()
        tries = 1
        for span in spans(history):
            exchange = history[span.start : span.stop]
            tries = tries + 1 if drops_retries and self._is_retry(before, exchange) else 1
            if tries > 1:
                shown[span.start - len(before) : span.start] = [None] * len(before)
            before = exchange
            for at in span[1:]:
                result = history[at]
                if not (known := self._calls(exchange).get(result)):
                    continue
                call, key = known
                if at < used_before and (note := self._written.get(result) or self._note(call, result)):
                    shown[at] = note
                    earlier.pop(key, None)
                    continue
                shown[at] = self._shown(call, result, earlier.get(key) if tries == 1 else None, tries)
                if diffs:
                    earlier[key] = result
        return shown

    def write_notes(self, history: History, write: Write, window_tokens: int) -> Written | None:
        """Has the model write one note on the results that its last reply used."""
        head = history[: max(0, last_reply_at(history))]
        exchange = head[max(0, last_reply_at(head)) :]
        used = [
            (call, result)
            for call, result in (answered(exchange) if exchange else ())
            if result not in self._written and self._note(call, result)
        ]
        if not used:
            return None
        share_tokens = window_tokens // (2 * len(used))
        texts = [
            f"{source_of(call)}:\n"
            + capped_result(call, self._shown(call, r, None, 1).text, share_tokens, self._count_tokens)
            for call, r in used
        ]
        request = note_request(texts)
        reply = write(request, NOTE_TOKENS)
        note = cut(f"[Note by the model] {reply.text}", NOTE_TOKENS * len(used), self._count_tokens)
        for number, (_, result) in enumerate(used):
            self._written[result] = with_text(result, "[See the note above.]" if number else note)
        return Written(
            reply.text, tuple(result for _, result in used), replace(request, reply=reply), is_note=True
        )

    def forget_notes(self, results: History) -> None:
        for result in results:
            del self._written[result]

    def _extracted(self, call: ToolCall, result: Message) -> Message | None:
        """None where a note would save little."""
        text = self._shown(call, result, None, 1).text
        # Long text is not counted, since it is far past the limit in any tokenizer.
        if len(text) < 40 * NOTE_TOKENS and self._count_tokens(text) <= 2 * NOTE_TOKENS:
            return None
        return with_text(result, extractive_note(call, text, NOTE_TOKENS, self._count_tokens))

    def _shown_result(self, call: ToolCall, result: Message, earlier: Message | None, tries: int) -> Message:
        text = min(result.text, _changes(earlier.text, result.text), key=len) if earlier else result.text
        if tries > 1:
            text = f"[This call has failed {tries} times running.]\n{text}"
        if limit_tokens := self._condition.result_cap_tokens:
            text = capped_result(call, text, limit_tokens, self._count_tokens)
        return with_text(result, text)


def _changes(before: str, after: str) -> str:
    if before == after:
        return "[The same result as this call gave last time.]"
    old, new = (_comparable(text) for text in (before, after))
    if max(len(old), len(new)) > _MAX_DIFF_LINES:
        return after
    lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]
    return "\n".join(("[Only what changed since this call's last result.]", *lines))


def _comparable(text: str) -> list[str]:
    """JSON on one line is compared field by field."""
    lines = text.splitlines()
    return text.split(",") if len(lines) <= 2 and text.startswith(("{", "[")) else lines
