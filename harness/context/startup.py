"""Caps and a budget on what the system text includes, and instruction files loaded on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import sqrt

from harness.context.condition import CannotBuild, Condition
from harness.context.cutting import Size, cut
from harness.context.entries import Part, entries_in, files_in, headed_parts, spliced, with_bodies
from harness.context.exchanges import request_text
from harness.context.filler import filler, sized_filler
from harness.models.markers import size_bytes
from harness.sessions.model import Preamble, Request, Section
from harness.tools.terms import terms_in

AXES = (
    "preamble_mode", "file_cap_tokens", "file_cap_bytes", "entry_cap_tokens", "entry_cap_bytes",
    "entry_budget_tokens", "instruction_files", "preamble_case",
)  # fmt: skip
# Normal is gptme's: 8 KB a file, 4,500 bytes an entry, and 50K of a 200K window for entries.
_FILE_BYTES, _ENTRY_BYTES, _BUDGET_SHARE = 8000, 4500, 0.25
_MODE_SCALES = {"normal": 1, "compact": 1 / 2, "strict": 1 / 4}
_CHARS_TO_BIND = 8
"""Filler for each token or byte of a cap, which is enough to exceed it."""
_MAX_WORST_CHARS = 2**25
_SHARED_TERMS_TO_LOAD = 3
_STEM_CHARS = 4
Caps = list[tuple[int, Size]]


class Startup:
    """In order: caps on entries, the budget, files on demand, caps on files."""

    def __init__(self, condition: Condition, window_tokens: int, count_tokens: Size) -> None:
        def caps(tokens: int | None, given_bytes: int | None, usual_bytes: int) -> Caps:
            limit_bytes = given_bytes or (0 if tokens else round(usual_bytes * scale))
            return [(n, size) for n, size in ((limit_bytes, size_bytes), (tokens, count_tokens)) if n]

        scale = _MODE_SCALES.get(condition.preamble_mode, 0)
        self._file_caps = caps(condition.file_cap_tokens, condition.file_cap_bytes, _FILE_BYTES)
        self._entry_caps = caps(condition.entry_cap_tokens, condition.entry_cap_bytes, _ENTRY_BYTES)
        self._budget_tokens = condition.entry_budget_tokens or round(_BUDGET_SHARE * scale * window_tokens)
        self._on_demand = condition.instruction_files == "on_demand"
        self._worst = condition.preamble_case == "worst"
        if self._worst and not (self._file_caps or self._entry_caps or self._budget_tokens):
            raise CannotBuild("without a cap, a budget or a preamble_mode there is no worst case")
        self._count_tokens = cache(count_tokens)
        self._padding_chars = 0
        self._entries_capped = cache(lambda s: self._capped(s, entries_in, self._entry_caps))
        self._files_capped = cache(lambda s: self._capped(s, files_in, self._file_caps))
        self._budgeted = cache(self._within_budget)
        self._optional = cache(_optional_parts)
        self._preamble = cache(self._finished)

    def requests(self, requests: Sequence[Request]) -> Iterator[Request]:
        """`requests` are one conversation."""
        opening = request_text(requests[0].messages)
        asked: list[set[str]] = []
        matches = cache(lambda part, count: any(_matches(part, stems) for stems in asked[:count]))
        for request in requests:
            if self._on_demand and (text := request_text(request.added or request.messages)):
                asked.append(_stems(text))
            preamble = self._budgeted(request.preamble, opening)
            optional = self._optional(preamble) if self._on_demand and not self._worst else ()
            absent = tuple(part for part in optional if not matches(part, len(asked)))
            yield replace(request, preamble=self._preamble(preamble, absent))

    def _capped(self, section: Section, find: Callable[[Section], list[Part]], caps: Caps) -> Section:
        def change(part: Part, body: str) -> str:
            if self._worst:
                body += "\n" + self._padding(_CHARS_TO_BIND * min(limit for limit, _ in caps), part.title)
            for limit, size in caps:
                body = cut(body, limit, size, f"\n[Cut. The whole is in {part.source}]")
            return body

        return with_bodies(section, find(section), change) if caps else section

    def _padding(self, chars: int, seed: str) -> str:
        self._padding_chars += chars
        if self._padding_chars > _MAX_WORST_CHARS:
            raise CannotBuild("the worst case is larger than any window; lower the caps")
        return filler(chars, seed)

    def _within_budget(self, preamble: Preamble, opening: str) -> Preamble:
        sections = tuple(map(self._entries_capped, preamble.sections))
        if not self._budget_tokens:
            return preamble.with_sections(sections)
        stems = _stems(opening)
        # The sort is stable, so among equals the later entry goes first.
        kept = sorted(
            (e for section in sections for e in entries_in(section)), key=lambda e: -_score(e, stems)
        )
        spare_tokens = self._budget_tokens - sum(self._count_tokens(entry.text) for entry in kept)
        dropped = []
        while spare_tokens < 0:
            dropped.append(kept.pop())
            spare_tokens += self._count_tokens(dropped[-1].text)
        sections = tuple(
            spliced(s, [(e.start, e.end, "") for e in dropped if e.section is s]) for s in sections
        )
        if self._worst and spare_tokens:
            sections += (Section("padding", "padding", sized_filler(spare_tokens, self._count_tokens, 0)),)
        return preamble.with_sections(sections)

    def _finished(self, preamble: Preamble, absent: tuple[Part, ...]) -> Preamble:
        def indexed(section: Section) -> Section:
            parts = [part for part in absent if part.section is section]
            return spliced(section, [(*part.body, _pointer(part)) for part in parts])

        return preamble.with_sections(tuple(self._files_capped(indexed(s)) for s in preamble.sections))


def _optional_parts(preamble: Preamble) -> list[Part]:
    """A file's opening part always stays, as does any that is shorter than a pointer to it."""
    files = (file for section in preamble.sections for file in files_in(section))
    parts = (part for file in files for part in headed_parts(file) if part.start > file.start)
    return [part for part in parts if len(part.text) > len(_pointer(part))]


def _pointer(part: Part) -> str:
    return f"[{part.title}: read it in {part.source}]"


def _stems(text: str) -> set[str]:
    return {term[:_STEM_CHARS] for term in terms_in(text) if len(term) > 2}


def _score(entry: Part, stems: set[str]) -> float:
    own = _stems(entry.text)
    return len(_stems(entry.title) & stems) + len(own & stems) / sqrt(len(own) + 1)


def _matches(part: Part, stems: set[str]) -> bool:
    return bool(_stems(part.title) & stems) or len(_stems(part.text) & stems) >= _SHARED_TERMS_TO_LOAD
