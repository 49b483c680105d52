"""pi sessions, versions 1 to 3: a tree of entries, from which each request is rebuilt."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from harness.jsonvalues import Json, as_count, as_object, as_text, total
from harness.sessions.copies import stamp
from harness.sessions.history import Mender, frozen
from harness.sessions.model import Compaction, Message, Request, Session, ToolCall
from harness.sessions.pi_messages import calls_in, message_of, summary_message
from harness.sessions.pi_preamble import Folded, shared_preamble
from harness.sessions.source import Source
from harness.sessions.tree import Links

_ENTRY_TYPES = (
    *("session", "message", "compaction", "branch_summary", "custom_message", "context_edit", "custom"),
    *("model_change", "thinking_level_change", "usage", "label", "session_info"),
)


def recognises(head: list[Json]) -> bool:
    # The entries are enough, since the header may be a line that was lost.
    return any(
        record.get("type") == "session"
        or (record.get("type") == "message" and "parentId" in record and "message" in record)
        for record in head
    )


def read(source: Source) -> Iterator[list[Session]]:
    """The active branch, then each abandoned branch with only the requests that are its own."""
    tree = _Tree(list(source.records()))
    sessions: list[Session] = []
    for path, done in tree.links.branches(tree.leaves()):
        if requests := tuple(_Walk(tree).requests(path, done)):
            sessions.append(Session("", requests, abandoned=bool(sessions), agent="pi"))
    source.note_unknown(sum(entry.get("type") not in _ENTRY_TYPES for entry in tree.entries))
    source.note_orphans(tree.links.orphans)
    yield sessions


class _Tree:
    """Entries are known by their place in the file."""

    def __init__(self, entries: list[Json]) -> None:
        self.entries = entries
        self.shared = shared_preamble(entries)
        self.mender = Mender()
        # Version 1 names no parents, and goes by file order.
        self.links = Links(
            [entry.get("id") for entry in entries],
            [None if entry.get("type") == "session" else entry.get("parentId", "") for entry in entries],
        )
        self.targets: dict[int, int | None] = {}
        """For a context edit the entry that it alters; for a compaction the first that it keeps."""
        self.script_calls: dict[int, list[ToolCall]] = defaultdict(list)
        """By the reply that ran the script."""
        self._messages: dict[tuple[int, int | None, bool], Message | None] = {}
        self._folded: dict[int, Folded] = {}
        reply = 0
        for place, entry in enumerate(entries):
            if target := as_text(entry.get("targetId") or entry.get("firstKeptEntryId")):
                self.targets[place] = self.links.find(target, place)
            elif "firstKeptEntryIndex" in entry:
                self.targets[place] = as_count(entry["firstKeptEntryIndex"]) or None
            if self.is_reply(place):
                reply = place
            elif "nestedCalls" in self.fields(place):
                self.script_calls[reply] += calls_in(self.fields(place))

    def fields(self, place: int) -> Json:
        entry = self.entries[place]
        return as_object(entry.get("message")) if entry.get("type") == "message" else {}

    def is_reply(self, place: int) -> bool:
        return self.fields(place).get("role") == "assistant"

    def model(self, place: int) -> list[Any]:
        return [self.fields(place).get(key) for key in ("provider", "api", "model")]

    def leaves(self) -> list[int]:
        """The last entry, then every reply from the newest back."""
        places = range(len(self.entries) - 1, -1, -1)
        return [*places[:1], *filter(self.is_reply, places)]

    def message(self, place: int, edit: int | None = None, thinking: bool = True) -> Message | None:
        key = place, edit, thinking
        if key not in self._messages:
            replacement = None if edit is None else as_object(self.entries[edit].get("replacement"))
            if replacement == {}:
                return None
            self._messages[key] = message_of(self.entries[place], replacement, thinking)
        return self._messages[key]

    def folded(self, place: int, before: Folded) -> Folded:
        if place not in self._folded:
            snapshot = as_object(self.entries[place].get("systemMessage"))
            self._folded[place] = (
                before.replaced(snapshot) if snapshot else before.patched(self.fields(place))
            )
        return self._folded[place]


class _Walk:
    """Follows one branch. The history is extended in place, and rebuilt only when it is rewritten."""

    def __init__(self, tree: _Tree) -> None:
        self.tree = tree
        self.system: Folded | None = None
        self.edits: dict[int | None, int] = {}
        self.model: list[Any] = []
        self.passed: list[int] = []
        self.context_start = 0
        self.new_start = 0
        """Indexes into `passed`: the first entry that compaction kept, and the first since the reply."""
        self.summary: list[Message] = []
        self.compaction: Compaction | None = None
        self.history: list[Message] | None = None
        """Up to and including the last reply. None when it must be rebuilt."""
        self.last: Request | None = None
        self.is_branch = False

    def requests(self, path: list[int], done: set[int]) -> Iterator[Request]:
        indexes: dict[int | None, int] = {place: index for index, place in enumerate(path)}
        self.is_branch = path[0] in done
        for index, place in enumerate(path):
            entry, target = self.tree.entries[place], self.tree.targets.get(place)
            if self.tree.fields(place).get("role") == "system" or as_object(entry.get("systemMessage")):
                self.system = self.tree.folded(place, self.system or Folded())
            if entry.get("type") == "compaction":
                self._compact(as_text(entry.get("summary")), min(indexes.get(target, index), index))
            elif entry.get("type") == "context_edit":
                self.edits[target] = place
                self.history = None
            # A reply with nothing before it has lost its request.
            elif self.tree.is_reply(place) and place not in done and (self.last or self._context()):
                self.last = self._request(place)
                self.new_start = index + 1
                yield self.last
            self.passed.append(place)

    def _messages(self, start: int, stop: int | None = None) -> list[Message]:
        messages = []
        for place in self.passed[start:stop]:
            message = self.tree.message(place, self.edits.get(place))
            # pi sends thinking back only to the model that wrote it.
            if message and message.reasoning and self.tree.model(place) != self.model:
                message = self.tree.message(place, self.edits.get(place), thinking=False)
            if message:
                messages.append(message)
        return messages

    def _context(self) -> list[Message]:
        return self.summary + self.tree.mender.mend(self._messages(self.context_start))

    def _compact(self, summary: str, kept_start: int) -> None:
        if self.last:
            # Two compactions with no request between them count as one.
            earlier = self.compaction.dropped if self.compaction else self.summary
            dropped = self.tree.mender.mend(self._messages(self.context_start, kept_start))
            self.compaction = Compaction(summary, (*earlier, *dropped))
        self.summary, self.context_start, self.history = [summary_message(summary)], kept_start, None

    def _request(self, place: int) -> Request:
        tree = self.tree
        if tree.model(place) != self.model:
            self.model, self.history = tree.model(place), None
        added = tree.mender.after(self.last.reply, self._messages(self.new_start)) if self.last else []
        if self.history is None:
            self.history = self._context()
        else:
            self.history += added
        messages = frozen(self.history)
        reply = tree.message(place)
        if reply:
            self.history.append(reply)
        compaction, self.compaction = self.compaction, None
        entry, fields = tree.entries[place], tree.fields(place)
        # Ids will not do: they are unique only within a file, and version 1 has none.
        time = fields.get("timestamp") or entry.get("timestamp")
        # A branch opens with history that the branch it left holds too.
        replies = (index for index, message in enumerate(messages, 1) if message.role == "assistant")
        return Request(
            self.system.preamble if self.system else tree.shared,
            messages,
            reply,
            tuple(added) if self.last else messages,
            compaction,
            recorded_tokens=total(fields.get("usage"), "input", "cacheRead", "cacheWrite"),
            position=place,
            reply_tokens=total(fields.get("usage"), "output"),
            copied=max(replies, default=0) if self.is_branch and not self.last else 0,
            other_calls=(*(() if reply else calls_in(fields)), *tree.script_calls.get(place, ())),
            stamp=stamp(time, fields.get("usage"), fields.get("content")) if time else "",
        )
