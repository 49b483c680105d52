"""What each tool costs, and whether it is used."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.audit.at_rest import Part
from harness.context.kinds import kind_of
from harness.jsonvalues import as_object
from harness.prompts.renderer import Renderer
from harness.prompts.spans import preamble_spans, tokens_by_owner
from harness.results.intervals import wilson_interval
from harness.sessions.model import Preamble, Session
from harness.sessions.stand_in import recorded_part
from harness.tools.definition import Tool
from harness.tools.descriptions import with_field_descriptions

MIN_REPLIES = 20
"""Fewer than this say too little about a tool or a reserve to advise on it."""
_LARGEST_FIELDS = 3
_CORE_KINDS = ("read", "change", "search", "shell")


@dataclass(frozen=True)
class ToolCost:
    name: str
    category: str
    core: bool
    """The agent's own, or one that reads, changes or searches files or runs commands."""
    tokens: int
    bytes: int
    description_tokens: int
    schema_tokens: int
    """The rest of `tokens`, so with the name and the template's markup."""
    snippet_tokens: int
    """Its line in the system prompt's list of tools, which counts there and not in `tokens`."""
    largest_fields: dict[str, int]
    described_fields: int
    field_description_tokens: int
    """These two are at every depth of the schema, and the tokens are part of `schema_tokens`."""
    calls: int
    tokens_per_call: float | None
    """Its definition is read once in each session."""
    offered_sessions: int
    offered_requests: int
    """Only those whose reply was recorded, since no other could show a call."""
    max_call_rate: float | None
    max_session_rate: float | None
    """For a tool never called, the top of the 95% interval of the requests, or sessions, that call it."""

    @property
    def never_called(self) -> bool:
        return not self.calls and self.offered_requests > 0

    @property
    def unused(self) -> bool:
        return not self.calls and self.offered_requests >= MIN_REPLIES


@dataclass(frozen=True)
class GivenTool:
    """One from --tools, which costs nothing unless it is sent."""

    name: str
    tokens: int
    sent: bool | None
    """None where a session that does not record its tools may have sent it."""


class ToolTally:
    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self._sessions: Counter[str] = Counter()
        self._requests: Counter[str] = Counter()
        self._readings: Counter[str] = Counter()
        """The sessions that offered a tool, and those that show it only by calling it."""
        self._sent: set[str] = set()
        self._met_stand_in = False

    def add(self, session: Session) -> None:
        self.calls.update(session.tool_calls)
        replies = Counter(request.preamble for request in session.requests if request.reply)
        offered: Counter[str] = Counter()
        preambles = {request.preamble for request in session.requests}
        for preamble in preambles:
            self._met_stand_in |= preamble.inferred
            names = (tool.name for tool in recorded_part(preamble).tools)
            offered.update(dict.fromkeys(names, replies[preamble]))
        self._sent.update(offered)
        self._requests.update(offered)
        if not session.abandoned:
            self._sessions.update(list(+offered))
            self._readings.update({tool.name for preamble in replies for tool in preamble.tools})

    def costs(self, preamble: Preamble, parts: Sequence[Part], renderer: Renderer) -> list[ToolCost]:
        tools = {tool.name: tool for tool in preamble.tools}
        listing = "\n".join(section.text for section in preamble.sections if section.name == "tools")
        costs = (self._cost(tools[part.name], part, listing, renderer) for part in parts)
        return sorted(costs, key=lambda cost: -cost.tokens)

    def given(self, tools: tuple[Tool, ...], renderer: Renderer) -> list[GivenTool]:
        tokens = tokens_by_owner(preamble_spans(renderer, Preamble((), tools))) if tools else Counter()
        otherwise = None if self._met_stand_in else False
        sent = self._sent | self.calls.keys()
        return [GivenTool(t.name, tokens[t.category, t.name], t.name in sent or otherwise) for t in tools]

    def _cost(self, tool: Tool, part: Part, listing: str, renderer: Renderer) -> ToolCost:
        fields = as_object(tool.parameters.get("properties"))
        snippet = re.search(rf"^- {re.escape(tool.name)}: .*", listing, re.MULTILINE)
        texts = [json.dumps({name: schema}, ensure_ascii=False)[1:-1] for name, schema in fields.items()]
        description_tokens, snippet_tokens, *field_tokens = map(
            len, renderer.tokenizer.encode_all([tool.description, snippet[0] if snippet else "", *texts])
        )
        described: list[str] = []
        with_field_descriptions(tool.parameters, described.append)
        description_tokens = min(description_tokens, part.tokens)
        calls, sessions, requests = (n[tool.name] for n in (self.calls, self._sessions, self._requests))
        return ToolCost(
            name=tool.name,
            category=tool.category,
            core=tool.category == "builtin_tools" or kind_of(tool) in _CORE_KINDS,
            tokens=part.tokens,
            bytes=part.bytes,
            description_tokens=description_tokens,
            schema_tokens=part.tokens - description_tokens,
            snippet_tokens=snippet_tokens,
            largest_fields=dict(
                Counter(dict(zip(fields, field_tokens, strict=True))).most_common(_LARGEST_FIELDS)
            ),
            described_fields=len(described),
            field_description_tokens=min(
                sum(map(len, renderer.tokenizer.encode_all(described))), part.tokens - description_tokens
            ),
            calls=calls,
            tokens_per_call=part.tokens * max(self._readings[tool.name], 1) / calls if calls else None,
            offered_sessions=sessions,
            offered_requests=requests,
            max_call_rate=wilson_interval(0, requests)[1] if requests and not calls else None,
            max_session_rate=wilson_interval(0, sessions)[1] if sessions and not calls else None,
        )
