"""Claude Code transcripts: a tree of records in which one response is spread over several lines."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.jsonvalues import Json, as_count, as_text, as_texts, dig
from harness.sessions import anthropic
from harness.sessions.agents import CLAUDE_CODE
from harness.sessions.chat import blocks_of, is_preamble, message_from, text_of
from harness.sessions.claude_code_context import Context
from harness.sessions.copies import stamp
from harness.sessions.model import Message, Session
from harness.sessions.source import Source
from harness.sessions.thread import CLEARED, Thread
from harness.sessions.tree import Links

_MOST_CHARACTERS_PER_TOKEN = 6


def recognises(head: list[Json]) -> bool:
    # A file can open with many lines of bookkeeping.
    return any(
        "parentUuid" in record
        or record.keys() >= {"type", "sessionId"}
        or record.get("type") == "file-history-snapshot"
        or record.keys() >= {"summary", "leafUuid"}
        for record in head
    )


def subagent_folder(path: Path) -> Path:
    return path.parent / path.name.partition(".jsonl")[0] / "subagents"


def read(source: Source) -> Iterator[list[Session]]:
    """The main conversation, its abandoned branches, and then the sub-agents that are in the same file."""
    lanes: dict[str, dict[str, Json]] = {"": {}}
    for position, record in enumerate(source.records()):
        name = as_text(record.get("uuid"))
        if _blocks(record) and not (name and record.get("type") in ("user", "assistant")):
            source.note_unknown()
        if name:
            # Display copies are most of a file, and are not sent.
            record.pop("toolUseResult", None)
            record.pop("data", None)
            lane = f"agent {record.get('agentId')}" if record.get("isSidechain") else ""
            lanes.setdefault(lane, {}).setdefault(name, record | {"position": position})
    trees = {lane: _Tree(list(records.values())) for lane, records in lanes.items()}
    source.note_orphans([place for tree in trees.values() for place in tree.links.orphans])
    yield [session for lane, tree in trees.items() for session in tree.sessions(subagent=bool(lane))]


@dataclass(eq=False)
class _Response:
    lines: list[Json] = field(default_factory=list)
    prompt_tokens: int | None = None
    results: list[Json] = field(default_factory=list)

    def blocks(self) -> list[Json]:
        return [block for line in self.lines for block in _blocks(line)]

    def reply_tokens(self, reply: Json) -> int | None:
        """A line is often written before the final count is known, and then holds the count so far."""
        tokens = max(as_count(dig(line, "message", "usage", "output_tokens")) for line in self.lines)
        arguments = (call["function"]["arguments"] for call in reply.get("tool_calls", ()))
        characters = (
            len(reply["content"]) + len(reply.get("reasoning_content", "")) + sum(map(len, arguments))
        )
        is_final = any(dig(line, "message", "stop_reason") for line in self.lines)
        return tokens if tokens and (is_final or tokens * _MOST_CHARACTERS_PER_TOKEN >= characters) else None


def _blocks(record: Json) -> list[Json]:
    return blocks_of(dig(record, "message", "content"))


def _parent_of(record: Json, known: set[str]) -> Any:
    if record.get("subtype") != "compact_boundary":
        return record.get("parentUuid", "")
    # A resumed file can start at a compaction, and then lacks nothing that was sent.
    before = as_text(record.get("logicalParentUuid"))
    return before if before in known else ""


class _Tree:
    """The records of one agent, known by their place among these."""

    def __init__(self, records: list[Json]) -> None:
        self.records = records
        names = [record["uuid"] for record in records]
        known = set(names)
        self.links = Links(names, [_parent_of(record, known) for record in records])
        self.responses: dict[int, _Response] = {}
        self.claimed: set[int] = set()
        """By `id`, the result blocks that answer a call."""
        self._gather_responses()
        self._attach_results()

    def _gather_responses(self) -> None:
        latest: dict[str, _Response] = {}
        writing = None
        for place in self.links.in_order():
            if (record := self.records[place]).get("type") == "assistant":
                name = as_text(dig(record, "message", "id")) or record["uuid"]
                tokens = anthropic.prompt_tokens(dig(record, "message", "usage"))
                response = latest.get(name)
                # Some servers give every response the same id.
                is_other = response and tokens and response.prompt_tokens not in (None, tokens)
                if response is None or (is_other and response is not writing):
                    response = latest[name] = _Response()
                response.lines.append(record)
                response.prompt_tokens = response.prompt_tokens or tokens
                self.responses[place] = writing = response
            elif record.get("type") == "user":
                writing = None

    def _attach_results(self) -> None:
        """By id, since parallel calls fork the tree and no one path passes all their results."""
        waiting: dict[str, list[_Response]] = defaultdict(list)
        early: dict[str, deque[Json]] = defaultdict(deque)
        for place, record in enumerate(self.records):
            for block in _blocks(record):
                if block.get("type") == "tool_use" and place in self.responses:
                    waiting[name := as_text(block.get("id"))].append(self.responses[place])
                elif block.get("type") == "tool_result":
                    early[name := as_text(block.get("tool_use_id"))].append(block)
                else:
                    continue
                if waiting[name] and early[name]:
                    waiting[name].pop().results.append(result := early[name].popleft())
                    self.claimed.add(id(result))

    def sessions(self, subagent: bool) -> list[Session]:
        spoken = [p for p, record in enumerate(self.records) if record.get("type") in ("user", "assistant")]
        asked: set[_Response] = set()
        # Lazily, so that a response met on one branch starts no other.
        replies = (p for p in reversed(self.responses) if self.responses[p] not in asked)
        ends = (place for places in (spoken[-1:], replies) for place in places)
        found: list[Session] = []
        used: set[int] = set()
        for path, _ in self.links.branches(ends):
            thread = _Walk(self, asked).thread(path)
            if session := thread.session(
                agent=CLAUDE_CODE.name, subagent=subagent, abandoned=path[0] in used
            ):
                found += session
                used.add(path[0])
        return sorted(found, key=lambda session: (session.abandoned, session.requests[0].position))


class _Walk:
    """Follows one branch from its root."""

    def __init__(self, tree: _Tree, asked: set[_Response]) -> None:
        self._tree = tree
        self._asked = asked
        self._thread = Thread()
        self._context = Context()
        self._met: set[_Response] = set()
        self._made: dict[str, list[Message]] = {}
        """By uuid and in order, the messages that each record gave."""
        self._boundary: Any = None
        self._is_whole = True

    def thread(self, path: list[int]) -> Thread:
        # Where the file starts in mid-conversation, its counts are of prompts that we cannot rebuild.
        self._is_whole = path[0] not in self._tree.links.orphans
        for place in path:
            record = self._tree.records[place]
            self._made[record["uuid"]] = self._step(record, self._tree.responses.get(place))
        return self._thread

    def _step(self, record: Json, response: _Response | None) -> list[Message]:
        if response:
            return [] if response in self._met else self._respond(response)
        if record.get("isCompactSummary"):
            self._compact(record)
        elif record.get("type") == "user":
            blocks = [block for block in _blocks(record) if id(block) not in self._tree.claimed]
            wires = anthropic.user_wires(blocks)
            return self._thread.add(w for w in wires if not (is_preamble(w) and self._context.took(w)))
        elif record.get("type") == "attachment":
            return self._thread.add(self._context.attach(record.get("attachment")))
        elif record.get("subtype") == "compact_boundary":
            self._boundary = record
            self._context.reopen()
        elif cleared := set(as_texts(dig(record, "microcompactMetadata", "compactedToolIds"))):
            self._thread.replace_results({m: CLEARED for m in self._thread.history() if m.call_id in cleared})
        return []

    def _respond(self, response: _Response) -> list[Message]:
        self._met.add(response)
        first, reply = response.lines[0], anthropic.reply_wire(response.blocks())
        if dig(first, "message", "model") == "<synthetic>":
            # The client's own words: no request led to them.
            self._asked.add(response)
            return self._thread.add([] if first.get("isApiErrorMessage") else [reply])
        said = reply if reply["content"] or "tool_calls" in reply else None
        preamble = self._context.close()
        if response in self._asked:
            message = self._thread.inherit(said)
        else:
            self._asked.add(response)
            name = dig(first, "message", "id") or first["uuid"]
            message = self._thread.ask(
                preamble,
                said,
                recorded_tokens=response.prompt_tokens if self._is_whole else None,
                reply_tokens=response.reply_tokens(reply),
                position=first["position"],
                stamp=stamp(name, response.prompt_tokens, _blocks(first)),
            )
        return [*filter(None, [message]), *self._thread.add(anthropic.user_wires(response.results))]

    def _compact(self, record: Json) -> None:
        summary = message_from({"role": "user", "content": text_of(_blocks(record))})
        details = dig(self._boundary, "compactMetadata")
        listed, segment = dig(details, "preservedMessages"), dig(details, "preservedSegment")
        names, passed = as_texts(dig(listed, "uuids")), list(self._made)
        if not names and dig(segment, "headUuid") in passed and dig(segment, "tailUuid") in passed:
            names = passed[passed.index(segment["headUuid"]) : passed.index(segment["tailUuid"]) + 1]
        kept = [message for name in names for message in self._made.get(name, ())]
        kept_first = dig(listed or segment, "anchorUuid") == dig(self._boundary, "uuid")
        self._thread.rewrite([*kept, summary] if kept_first else [summary, *kept], [summary])
        self._boundary, self._is_whole = None, True
