"""pi sessions, versions 1 to 3: a tree of entries, from which each request is rebuilt."""

from collections.abc import Iterable, Iterator
from typing import Any

from harness.jsonfiles import Json, as_count, as_object, as_objects, as_text
from harness.sessions.history import Mender, frozen
from harness.sessions.model import Compaction, Message, Request, Session
from harness.sessions.pi_messages import message_of, summary_message
from harness.sessions.pi_preamble import Folded, shared_preamble


def recognises(head: list[Json]) -> bool:
    # The entries are enough, since the header may be a line that was lost.
    return any(
        record.get("type") == "session"
        or (record.get("type") == "message" and "parentId" in record and "message" in record)
        for record in head
    )


def read(values: Iterable[Any]) -> list[Session]:
    """The active branch, then each abandoned branch with only the requests that are its own."""
    tree = _Tree(as_objects(list(values)))
    sessions: list[Session] = []
    done: set[int] = set()
    for leaf in tree.leaves():
        if leaf not in done:
            path = tree.path_to(leaf)
            requests = tuple(_Walk(tree).requests(path, done))
            done.update(path)
            if requests:
                sessions.append(Session("", requests, abandoned=bool(sessions)))
    return sessions


class _Tree:
    """Entries are known by their place in the file."""

    def __init__(self, entries: list[Json]) -> None:
        self.entries = entries
        self.shared = shared_preamble(entries)
        self.mender = Mender()
        self.parents: list[int | None] = []
        self.targets: dict[int, int | None] = {}
        """For a context edit the entry that it alters; for a compaction the first that it keeps."""
        self._messages: dict[tuple[int, int | None, bool], Message | None] = {}
        self._folded: dict[int, Folded] = {}
        places: dict[str, int] = {}
        previous = None
        for place, entry in enumerate(entries):
            # Version 1 has no parents, and a lost line leaves one unknown: both go by file order.
            is_root = entry.get("parentId", "") is None or entry.get("type") == "session"
            self.parents.append(None if is_root else places.get(as_text(entry.get("parentId")), previous))
            if target := as_text(entry.get("targetId") or entry.get("firstKeptEntryId")):
                self.targets[place] = places.get(target)
            elif "firstKeptEntryIndex" in entry:
                self.targets[place] = as_count(entry["firstKeptEntryIndex"]) or None
            if name := as_text(entry.get("id")):
                places[name] = place
            previous = place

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

    def path_to(self, leaf: int) -> list[int]:
        path = [leaf]
        while (parent := self.parents[path[-1]]) is not None:
            path.append(parent)
        return path[::-1]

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

    def requests(self, path: list[int], done: set[int]) -> Iterator[Request]:
        indexes: dict[int | None, int] = {place: index for index, place in enumerate(path)}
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
        usage = as_object(tree.fields(place).get("usage"))
        tokens = sum(as_count(usage.get(key)) for key in ("input", "cacheRead", "cacheWrite"))
        return Request(
            self.system.preamble if self.system else tree.shared,
            messages,
            reply,
            tuple(added) if self.last else messages,
            compaction,
            recorded_tokens=tokens or None,
            position=place,
        )
