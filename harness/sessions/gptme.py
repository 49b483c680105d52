"""gptme conversations: a message on each line, in which calls are text and results are system messages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import groupby, takewhile
from pathlib import Path, PurePath

from harness.errors import UserError
from harness.jsonfiles import JsonFile
from harness.jsonvalues import Json, as_count, as_object, as_text, as_texts, dig, records_in, total
from harness.sessions.agents import GPTME
from harness.sessions.chat import IMAGE, message_from, result_wire, role_of, text_of
from harness.sessions.copies import stamp
from harness.sessions.gptme_calls import parse
from harness.sessions.interning import Interner
from harness.sessions.model import Preamble, Session
from harness.sessions.source import Source
from harness.sessions.thread import Thread

MAIN_LOG = "conversation.jsonl"
MAX_ATTACHMENT_BYTES = 16 * 2**20

_BOUNDARY = "# System Prompt Cache Boundary"
_FAILURE = re.compile(r"\nReturn code: -?[1-9]\d*\s*\Z|\AError")
# The prompt's examples have no id.
_NATIVE_CALL = re.compile(r"^@[\w.]+(?:\([\w:.-]+\))?: \{", re.MULTILINE)
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def recognises(head: list[Json]) -> bool:
    is_chat = any(record.keys() & {"type", "tool_calls", "tool_call_id"} for record in head)
    return not is_chat and any(
        record.keys() >= {"role", "timestamp"} and isinstance(record.get("content"), str) for record in head
    )


def read(source: Source) -> Iterator[list[Session]]:
    every = list(source.records())
    records = list(filter(role_of, every))
    source.note_unknown(len(every) - len(records))
    reader = _Reader(source, records)
    for position, record in enumerate(records):
        reader.add(record, position)
    yield reader.thread.session(agent=GPTME.name)


class _Reader:
    def __init__(self, source: Source, records: list[Json]) -> None:
        self.thread = Thread()
        self._source = source
        self._interner = Interner(GPTME)
        self._attachment = cache(self._read_attachment)
        prompt = "\n".join(text_of(record.get("content")) for record in takewhile(_is_notice, records))
        self._mcp_tools = set(re.findall(r'^(?:## |\s*<tool name=")([\w-]+\.[\w.-]+)', prompt, re.MULTILINE))
        # Only with native calls is there a `tools` parameter, and it is not logged.
        self._is_native = any(_NATIVE_CALL.search(text_of(record.get("content"))) for record in records)
        self._log: list[Json] = []
        """What gptme builds its prompt from: the main log so far, or a compacted view of it."""
        self._unsent: list[Json] = []
        self._preamble: Preamble | None = None
        """None when the whole prompt must be built again."""

    def add(self, record: Json, position: int) -> None:
        if record.get("ui_only"):
            if view := re.search(r"View: ([\w-]+) ", text_of(record.get("content"))):
                self._switch(view[1], record)
            return
        if role_of(record) == "assistant":
            self._respond(record, position)
        else:
            self._unsent.append(record)
        self._log.append(record)

    def _respond(self, record: Json, position: int) -> None:
        preamble = self._catch_up()
        usage = dig(record, "metadata", "usage") or record.get("metadata")
        self.thread.ask(
            preamble,
            self._wire([record]),
            recorded_tokens=total(usage, "input_tokens", "cache_read_tokens", "cache_creation_tokens"),
            reply_tokens=total(usage, "output_tokens"),
            position=position,
            other_calls=tuple(parse(text_of(record.get("content")), self._mcp_tools).written),
            stamp=stamp(record["timestamp"], record.get("content")) if record.get("timestamp") else "",
        )

    def _catch_up(self, compacted: bool = False) -> Preamble:
        """Brings the thread up to the log."""
        unsent, self._unsent = self._unsent, []
        opening = len(list(takewhile(_is_notice, unsent))) if self._preamble is None else 0
        self.thread.add(self._wires([record for record in unsent[opening:] if not _generation(record)]))
        changes = any(_generation(record) for record in unsent) or any(
            r.get("ephemeral_ttl") is not None for r in self._log
        )
        if self._preamble is None or compacted or changes:
            prompt, rest = _prompt_and_rest(_unexpired(self._log))
            body = {} if self._is_native or not prompt else {"model": ""}
            self._preamble = self._interner.preamble(self._wires(prompt), body, partial=self._is_native)
            history = list(map(message_from, self._wires(rest)))
            known = {message.text for message in self.thread.history()}
            # A view that only shortens results has no summary.
            new = [m for m in history if compacted and m.role != "tool" and m.text not in known]
            is_shorter = len(history) < len(self.thread.history())
            self.thread.rewrite(history, sorted(new, key=lambda m: len(m.text)) if is_shorter else ())
        return self._preamble

    def _switch(self, name: str, notice: Json) -> None:
        """Compaction leaves the main log whole, and goes on from a view that also gets every later line."""
        try:
            view = records_in(list(JsonFile(self._source.path.parent / "views" / f"{name}.jsonl")))
        except UserError:
            view = []
        if notice not in view:
            self._source.gaps["compacted view(s) that are missing"] += 1
            return
        self._catch_up()
        self._log = [r for r in view[: view.index(notice)] if role_of(r) and not r.get("ui_only")]
        self._catch_up(compacted=True)

    def _wires(self, records: list[Json]) -> list[Json]:
        """gptme joins neighbours of one role, except for different results and the cache boundary."""

        def key(record: Json) -> tuple[object, ...]:
            is_reply = role_of(record) == "assistant"
            alone = is_reply or text_of(record.get("content")).startswith(_BOUNDARY)
            return role_of(record), record.get("call_id"), alone and id(record)

        return [self._wire(list(run)) for _, run in groupby(records, key)]

    def _wire(self, run: list[Json]) -> Json:
        texts = [text_of(record.get("content")) for record in run]
        for record in run:
            hashes = as_object(record.get("file_hashes"))
            texts += (
                self._attachment(path, as_text(hashes.get(path))) for path in as_texts(record.get("files"))
            )
        text, role = "\n\n".join(filter(None, texts)), role_of(run[0])
        reply = parse(text, ()) if role == "assistant" else None
        content = [{"type": "text", "text": part} for part in (reply.texts if reply else [text])]
        if role == "system" and (call_id := run[0].get("call_id")):
            wire = result_wire(call_id, text, bool(_FAILURE.search(text)))
            wire["content"] = content
            return wire
        optional = {"content": content, "tool_calls": reply and reply.native}
        return {"role": role} | {key: value for key, value in optional.items() if value}

    def _read_attachment(self, path: str, digest: str) -> str:
        """From gptme's own copy beside the log, never from the path that the log names."""
        name = PurePath(path)
        if name.suffix.lower() in _IMAGES:
            return IMAGE
        copy = self._source.path.parent / "files" / f"{digest}{name.suffix}"
        if not digest.isalnum() or (text := _small_file_text(copy)) is None:
            self._source.gaps["attachment(s) that are missing or too large"] += 1
            return ""
        return f"````{name.name}\n{text}\n````"


def _small_file_text(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_ATTACHMENT_BYTES:
            return path.read_text(encoding="utf-8", errors="replace")
    return None


def _is_notice(record: Json) -> bool:
    return role_of(record) == "system" and not record.get("call_id")


def _generation(record: Json) -> object:
    return dig(record, "metadata", "prompt_generation")


def _prompt_and_rest(records: list[Json]) -> tuple[list[Json], list[Json]]:
    """A change of model or tools appends a new generation of the prompt, which replaces those before."""
    opening = list(takewhile(_is_notice, records))
    rest = [record for record in records[len(opening) :] if not _generation(record)]
    if latest := next(filter(None, map(_generation, reversed(records))), None):
        others = [record for record in opening if not (record.get("pinned") or _generation(record))]
        opening = [record for record in records if _generation(record) == latest] + others
    return opening, rest


def _unexpired(records: list[Json]) -> list[Json]:
    kept, replies_after = [], 0
    for record in reversed(records):
        turns = record.get("ephemeral_ttl")
        if turns is None or record.get("pinned") or replies_after <= as_count(turns):
            kept.append(record)
            replies_after += role_of(record) == "assistant"
    return kept[::-1]
