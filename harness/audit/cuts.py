"""What to cut. Each cut is counted on what the cuts before it leave, so that their savings add up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.audit.at_rest import AtRest
from harness.audit.breaks import Break
from harness.audit.cache import CacheTally
from harness.audit.oversize import OversizeTally
from harness.audit.piles import Pile, Removable
from harness.audit.pricing import Prices, Speed
from harness.audit.replies import Replies
from harness.context.builder import ContextBuilder
from harness.context.condition import Condition
from harness.prompts.renderer import Renderer
from harness.prompts.spans import Owner, preamble_spans, tokens_by_owner
from harness.sessions.model import Preamble, Request, Session

FILE_CAP_TOKENS = 2048
_WORTH_TRIMMING_TOKENS = 100


@dataclass(frozen=True)
class Cut:
    name: str
    pile: Pile
    variant: dict[str, Any]
    """The axes that try it in a scenario."""
    window_tokens: int
    prefilled_tokens: int = 0
    sent_tokens: int = 0
    """These two are totals over the audited requests."""
    depth_tokens: int = 0
    """About where in a prompt the saved tokens are, which decides their speed."""
    window_rank: int | None = None
    prefill_rank: int | None = None
    seconds: float | None = None
    kv_bytes: int | None = None
    money: float | None = None


class PreambleCutter:
    """Applies cuts as `run` does, one on top of another."""

    def __init__(
        self, preamble: Preamble, at_rest: AtRest, cache: CacheTally, renderer: Renderer, window_tokens: int
    ) -> None:
        self._session = Session("", (Request(preamble, (), None),))
        self._builder = ContextBuilder(renderer, window_tokens, (), 0)
        self._cache, self._renderer, self._has_tools = cache, renderer, bool(at_rest.tools)
        self._axes: dict[str, Any] = {"without_tools": ()}
        self._tokens = Counter({part.owner: part.tokens for part in (*at_rest.sections, *at_rest.tools)})

    def cuts(self, removable: Removable) -> Iterator[Cut]:
        for name, names in (("twins", removable.twins), ("unused-tools", removable.unused)):
            if names:
                yield from self._cut(name, "unused", [{"without_tools": names}], 1)
        if self._has_tools:
            modes = [{"tool_descriptions": mode} for mode in ("shortened", "no_fields")]
            yield from self._cut("tool-descriptions", "trimmable", modes, _WORTH_TRIMMING_TOKENS)
        if any(
            n > FILE_CAP_TOKENS
            for (category, _), n in self._tokens.items()
            if category == "instruction_files"
        ):
            cap = [{"file_cap_tokens": FILE_CAP_TOKENS}]
            yield from self._cut("file-cap", "trimmable", cap, _WORTH_TRIMMING_TOKENS)

    def _cut(self, name: str, pile: Pile, ways: list[dict[str, Any]], least_tokens: int) -> Iterator[Cut]:
        """The way that saves most, if it saves enough."""
        variant, axes, left = min(map(self._tried, ways), key=lambda tried: tried[2].total())
        saved = {owner: self._tokens[owner] - left[owner] for owner in {**self._tokens, **left}}
        if sum(saved.values()) >= least_tokens:
            self._axes, self._tokens = axes, left
            prefilled, sent = (
                max(0, sum(tokens * times[owner] for owner, tokens in saved.items()))
                for times in (self._cache.reads, self._cache.sends)
            )
            yield Cut(name, pile, variant, sum(saved.values()), prefilled, sent, left.total())

    def _tried(self, variant: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], Counter[Owner]]:
        gone = (*self._axes["without_tools"], *variant.get("without_tools", ()))
        axes: dict[str, Any] = self._axes | variant | {"without_tools": gone}
        preamble = self._builder.first_preamble(self._session, Condition(**axes))
        return variant, axes, tokens_by_owner(preamble_spans(self._renderer, preamble))


def history_cuts(
    replies: Replies | None,
    reserve_tokens: int,
    oversize: OversizeTally,
    breaks: Sequence[Break],
    depth_tokens: int,
) -> Iterator[Cut]:
    """`depth_tokens` is the size of a typical prompt."""
    if replies and (suggested := replies.suggested_reserve_tokens) and suggested < reserve_tokens:
        yield Cut("smaller-reserve", "trimmable", {"reserve_tokens": suggested}, reserve_tokens - suggested)
    if oversize.prefilled_tokens >= _WORTH_TRIMMING_TOKENS:
        saved = oversize.window_tokens, oversize.prefilled_tokens, oversize.sent_tokens
        yield Cut("result-cap", "trimmable", {"result_cap_tokens": oversize.cap_tokens}, *saved, depth_tokens)
    if avoidable := [found for found in breaks if found.avoidable]:
        dated = any(found.cause == "timestamp" for found in avoidable)
        reread = sum(found.reread_tokens for found in avoidable)
        middles = sum((b.shared_tokens + b.reread_tokens // 2) * b.reread_tokens for b in avoidable)
        variant = {"section_order": "appended"} if dated else {}
        yield Cut("steady-preamble", "trimmable", variant, 0, reread, 0, middles // reread)


def ranked(cuts: Sequence[Cut], speed: Speed | None, prices: Prices | None) -> list[Cut]:
    """By window tokens. A cut that saves nothing of one kind has no rank for it."""
    by_window = sorted(cuts, key=lambda cut: (-cut.window_tokens, -cut.prefilled_tokens))
    by_prefill = sorted(cuts, key=lambda cut: -cut.prefilled_tokens)
    return [
        replace(
            cut,
            window_rank=rank if cut.window_tokens else None,
            prefill_rank=by_prefill.index(cut) + 1 if cut.prefilled_tokens else None,
            seconds=speed.token_seconds(cut.depth_tokens) * cut.prefilled_tokens if speed else None,
            kv_bytes=speed.kv_bytes(cut.window_tokens if cut.sent_tokens else 0, cut.depth_tokens)
            if speed
            else None,
            money=prices.money(cut.sent_tokens, cut.prefilled_tokens) if prices else None,
        )
        for rank, cut in enumerate(by_window, 1)
    ]
