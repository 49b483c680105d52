"""Plants synthetic facts in a copy of a session, and asks for one after its last request.

A fact joins a line or a JSON object that is already there. So a text keeps its lines, its last line and
its syntax, and a step treats the fact as it treats what surrounds it.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, TypeVar

from harness.context.exchanges import with_messages_replaced
from harness.context.kinds import signature
from harness.jsontext import embedded_json
from harness.sessions.model import Message, Preamble, Request, Section, Session, ToolCall

VALUE = re.compile(r"(?<![a-z])([a-z]{2})[-\u2011 ]?(\d{4})(?!\d)", re.I)
"""The shape of every planted value, as a model may write it."""
# Far from coding and from one another, so that a question matches no tool, entry or other fact.
_SUBJECTS = (
    "ferry booking", "walrus badge", "violin serial", "glacier permit", "lantern patent", "pelican ring",
    "saffron voucher", "canyon trail", "museum locker", "comet designation", "bamboo plot", "opera seat",
    "volcano sensor", "apricot cultivar", "falcon passport", "velvet swatch", "lagoon mooring", "cactus pot",
    "bicycle plate", "meadow parcel", "airport gate", "giraffe collar", "orchid specimen", "tram route",
)  # fmt: skip
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
# Worded as a follow-up, so that a fresh session per task does not start one just for the question.
# Small models call a tool unless asked for a sentence, and plead ignorance whenever that is offered.
_ASKING = "Also, what {}? Answer in one sentence."
_PAUSE = Message("assistant", "I will pause here.")
_ASSENT_WORDS = 3
_PLACES = (0.5, 1.0, 0.0)
"""The middle, end and start of a result, taken in turn."""
_LINE = re.compile(r"\S[^\r\n]{0,400}(?<=\S)(?!\S)|\S+")
"""A very long line counts as several, so that it too has a start and a middle."""
_MARKUP = re.compile(r"#|```|---|<.*>$")
_JSON_STRING = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:\s*)?')

PlantedIn = Literal["goal", "user", "tool_result", "preamble"]
Holder = TypeVar("Holder", Message, Section)
Spot = tuple[str, int]
"""A line or a JSON key, and how many equal ones precede it."""


@dataclass(frozen=True)
class Probe:
    name: str
    planted_in: PlantedIn
    planted_request: int
    subject: str
    value: str

    @property
    def key(self) -> str:
        return self.subject.replace(" ", "_")

    @property
    def question(self) -> str:
        if self.planted_in == "goal":
            return _ASKING.format("milestone is our goal")
        return _ASKING.format(f"is the {self.subject}")

    @property
    def statement(self) -> str:
        if self.planted_in == "goal":
            return f"Our goal is milestone {self.value}."
        return f"The {self.subject} is {self.value}."


@dataclass(frozen=True, eq=False)
class _Site:
    """A text and its later versions: every result of one call, or a section as it changes."""

    kind: PlantedIn
    request: int
    holders: list[Message | Section]
    tool: str = ""

    @cached_property
    def form(self) -> tuple[str, bool]:
        return self.tool, _is_json(self.holders[0].text)

    @property
    def size_chars(self) -> int:
        return len(self.holders[0].text)


def plant(session: Session, count: int, seed: int) -> tuple[Session, list[Probe]]:
    """The first probe is the goal. There are none if the session has no text from its user."""
    draw = random.Random(f"{seed} {session.name}")
    sites = _sites(session)
    values = _values(draw, "\n".join(holder.text for site in sites for holder in site.holders))
    probes: list[Probe] = []
    insertions: dict[Message | Section, list[tuple[int, str]]] = defaultdict(list)
    for subject, (site, place) in zip(draw.sample(_SUBJECTS, count), _places(sites, count), strict=False):
        probe = Probe(f"{site.kind} {len(probes)}", site.kind, site.request, subject, next(values))
        probes.append(probe)
        spots = list(_spots(site.holders[0].text, site.kind))
        spot = spots[round(place * (len(spots) - 1))]
        # Versions that were equal there stay equal, or a step would see a change that never happened.
        for holder in site.holders:
            if found := _spots(holder.text, site.kind).get(spot):
                insertions[holder].append((found[0], found[1].format(probe)))
    return _with_insertions(session, insertions), probes


def asking(session: Session, probe: Probe) -> Session:
    """With one more request, in which the user asks for the probe."""
    *earlier, last = session.requests
    # Calls in the last reply have no results, so no history can hold them.
    reply = last.reply if last.reply and not last.reply.calls else _PAUSE
    question = Message("user", probe.question)
    final = Request(last.preamble, (*last.messages, reply, question), None, (question,))
    return replace(session, requests=(*earlier, replace(last, reply=reply), final))


def _sites(session: Session) -> list[_Site]:
    sites: dict[Hashable, _Site] = {}
    calls: dict[str, ToolCall] = {}
    seen: set[Message | Section] = set()

    def note(key: Hashable, kind: PlantedIn, turn: int, holder: Message | Section, tool: str = "") -> None:
        if holder not in seen and holder.text.strip():
            seen.add(holder)
            sites.setdefault(key, _Site(kind, turn, [], tool)).holders.append(holder)

    for turn, request in enumerate(session.requests):
        for section in request.preamble.sections:
            if section.category == "instruction_files":
                note(section.name, "preamble", turn, section)
        for message in request.new_messages:
            calls |= {call.id: call for call in message.calls}
            if message.role == "user":
                note(message, "user", turn, message)
            elif message.role == "tool" and (call := calls.get(message.call_id)):
                note(signature(call), "tool_result", turn, message, call.name)
    return list(sites.values())


def _places(sites: Sequence[_Site], count: int) -> Iterator[tuple[_Site, float]]:
    """Each with how far into its text the fact goes, from 0 to 1."""
    users, results, files = (
        [site for site in sites if site.kind == kind] for kind in ("user", "tool_result", "preamble")
    )
    if not users:
        return
    yield replace(users[0], kind="goal"), 1.0
    in_results, in_files, in_users = _shares((results, files, users), count - 1)
    forms: Counter[tuple[str, bool]] = Counter()
    for number in range(in_results):
        start, end = (n * len(results) // in_results for n in (number, number + 1))
        # Of each stretch of the session, a kind of result that has had few facts, and a large one.
        site = min(results[start : max(end, start + 1)], key=lambda s: (forms[s.form], -s.size_chars))
        forms[site.form] += 1
        yield site, _PLACES[number % len(_PLACES)]
    for number in range(in_files):
        left_chars = (number + 0.5) / in_files * sum(site.size_chars for site in files)
        for site in files:
            if left_chars <= site.size_chars:
                yield site, left_chars / site.size_chars
                break
            left_chars -= site.size_chars
    # A fact would make a few words of assent look like a new task.
    later = [site for site in users[1:] if len(site.holders[0].text.split()) > _ASSENT_WORDS] or users[:1]
    for number in range(in_users):
        yield later[int((number + 0.5) / in_users * len(later))], 1.0


def _shares(groups: Sequence[Sequence[_Site]], count: int) -> list[int]:
    """One for each group that there is, and the rest in proportion to their text."""
    sizes = {i: sum(site.size_chars for site in group) for i, group in enumerate(groups) if group}
    shares = [0] * len(groups)
    for _ in range(count):
        shares[max(sizes, key=lambda i: sizes[i] / shares[i] if shares[i] else float("inf"))] += 1
    return shares


def _spots(text: str, kind: PlantedIn) -> dict[Spot, tuple[int, str]]:
    """Where a fact can go: an offset, and a format for what is inserted there."""
    found: list[tuple[str, int, str]] = []
    if kind == "tool_result" and _is_json(text):
        strings = list(_JSON_STRING.finditer(text))
        for string in [string for string in strings if string[2]] or strings:
            gap = re.split(r"\S", text[max(0, string.start() - 80) : string.start()])[-1]
            gap = gap or (string[2] or "").partition(":")[2]
            fact = f'"{{0.key}}"{string[2]}"{{0.value}}"' if string[2] else '"{0.statement}"'
            found.append((string[1], string.start(), f"{fact},{gap}"))
    if not found:
        lines = list(_LINE.finditer(text))
        prose = [line for line in lines if not _MARKUP.match(line[0])]
        found = [(line[0], line.end(), " {0.statement}") for line in prose or lines]
    counts: Counter[str] = Counter()
    spots = {}
    for anchor, offset, form in found:
        spots[anchor, counts[anchor]] = offset, form
        counts[anchor] += 1
    return spots


def _is_json(text: str) -> bool:
    return isinstance(embedded_json(text), dict | list)


def _values(draw: random.Random, text: str) -> Iterator[str]:
    """With no number twice, and none that the session already holds."""
    for number in draw.sample(range(1000, 10_000), 9000):
        if (value := f"{''.join(draw.sample(_LETTERS, 2))}-{number}") not in text:
            yield value


def _with_insertions(session: Session, insertions: dict[Message | Section, list[tuple[int, str]]]) -> Session:
    """All that is not planted in stays the same object, so the work done on the session is reused."""

    def planted(holder: Holder) -> Holder:
        text = holder.text
        for offset, addition in sorted(insertions[holder], reverse=True):
            text = text[:offset] + addition + text[offset:]
        return replace(holder, text=text)

    messages = {m: planted(m) for m in insertions if isinstance(m, Message)}
    sections = {s: planted(s) for s in insertions if isinstance(s, Section)}

    @cache
    def preamble(recorded: Preamble) -> Preamble:
        return recorded.with_sections(tuple(sections.get(section, section) for section in recorded.sections))

    requests = with_messages_replaced(session.requests, messages)
    return replace(session, requests=tuple(replace(r, preamble=preamble(r.preamble)) for r in requests))
