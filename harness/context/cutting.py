"""Cuts text to a size, with a marker that says where the rest is."""

from collections.abc import Callable

from harness.context.kinds import source_of
from harness.models.markers import size_bytes
from harness.sessions.model import ToolCall

Size = Callable[[str], int]
_TAIL_SHARE = 1 / 3


def cut(text: str, limit: int, size: Size, marker: str = "…", tail_share: float = 0) -> str:
    """At most `limit` in size, marker included. A marker that is itself too large becomes `…`."""
    # No token is shorter than a byte, though a tokenizer may add one at the start.
    if size_bytes(text) < limit or (whole := size(text)) <= limit:
        return text
    if (marker_size := size(marker)) > limit:
        return cut(text, limit, size) if marker != "…" else ""
    chars = len(text) * (limit - marker_size) // whole
    while (found := size(shorter := _ends(text, chars, marker, tail_share))) > limit:
        chars = min(chars - 1, chars * (limit - marker_size) // (found - marker_size))
    return shorter


def capped_result(call: ToolCall, text: str, limit_tokens: int, count_tokens: Size) -> str:
    """Its start and its end, since commands put their verdict last."""
    marker = f"\n[Cut to {limit_tokens} tokens. The whole is in: {source_of(call)}]\n"
    return cut(text, limit_tokens, count_tokens, marker, _TAIL_SHARE)


def _ends(text: str, chars: int, marker: str, tail_share: float) -> str:
    tail_chars = int(chars * tail_share)
    head, tail = text[: chars - tail_chars], text[len(text) - tail_chars :]
    # Whole lines, unless that would waste much of the room.
    if head.rfind("\n") > 0.8 * len(head):
        head = head.rpartition("\n")[0]
    if 0 <= tail.find("\n") < 0.2 * len(tail):
        tail = tail.partition("\n")[2]
    return head + marker + tail
