"""Files and folders to sessions."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.jsonfiles import Json, JsonFile, LimitError, as_text, files_under, records_in
from harness.sessions import openai_chat, pi, unsupported
from harness.sessions.chat import Interner, split_leading
from harness.sessions.model import Preamble, Session
from harness.sessions.stand_in import completed

_FORMATS = ((pi.recognises, pi.read), (openai_chat.recognises, openai_chat.read))
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".log")
_HEAD_VALUES = 20
_REMEDY = "Give a pi session or a log of OpenAI chat requests."


def read_sessions(
    paths: Sequence[Path], preamble: Preamble | None = None, warn: Callable[[str], None] = warnings.warn
) -> list[Session]:
    """Every session in these files and folders. `preamble` fills in what a session did not record."""
    return list(iter_sessions(paths, preamble, warn))


def iter_sessions(
    paths: Sequence[Path], preamble: Preamble | None = None, warn: Callable[[str], None] = warnings.warn
) -> Iterator[Session]:
    """As `read_sessions`, but holding only one file's sessions at a time."""
    names = _Names()
    seen: set[tuple[int, int]] = set()
    for file, found in chain.from_iterable(_search(path, warn) for path in paths):
        # By inode, since a path can be spelt in several ways, on a Mac even in another case.
        status = file.stat()
        if (status.st_dev, status.st_ino) in seen:
            continue
        if lost := found[0].skipped_lines:
            warn(f"Skipped {lost:,} unreadable line(s) of {file.name}, so its prompts may be too short.")
        for session in found:
            messages = (m for r in session.requests for m in (*r.added, r.reply) if m)
            calls = Counter(call.name for message in messages for call in message.calls)
            session = completed(session, preamble)
            yield replace(session, name=names.unique(session.name), file_number=len(seen), tool_calls=calls)
        seen.add((status.st_dev, status.st_ino))


def read_preamble(path: Path) -> Preamble:
    """The preamble of a captured request, or of a session. Of several, the first with the most tools."""
    values = iter(JsonFile(path))
    head = list(islice(values, _HEAD_VALUES))
    if pi.recognises(_records(head)):
        found = (request.preamble for session in pi.read(chain(head, values)) for request in session.requests)
        best = max(found, key=_fullness, default=None)
    else:
        if (name := unsupported.format_of(_records(head))) not in (None, unsupported.RESPONSES):
            raise UserError(f"{path}: {name} are not supported. Give a captured OpenAI request.")
        best = max(_captured_preambles(chain(head, values)), key=_fullness, default=None)
    if best is None or not (best.sections or best.tools):
        raise UserError(
            f"{path} holds no system prompt or tools. "
            "Give a captured request, or a session from pi 0.86 or later."
        )
    return best


def _fullness(preamble: Preamble) -> tuple[int, bool]:
    return len(preamble.tools), bool(preamble.sections)


def _captured_preambles(values: Iterable[Any]) -> Iterator[Preamble]:
    interner = Interner()
    for record in chain.from_iterable(map(records_in, values)):
        body = openai_chat.body_of(record)
        leading, _ = split_leading(body.get("messages") or body.get("input") or [body])
        if instructions := as_text(body.get("instructions")):
            leading.insert(0, {"role": "system", "content": instructions})
        # `replace` drops the shape as sent, which for the Responses API is not that of a chat body.
        yield replace(interner.preamble(leading, body))


def _search(path: Path, warn: Callable[[str], None]) -> Iterator[tuple[Path, list[Session]]]:
    if not path.is_dir():
        yield path, _read_file(path)
        return
    found, refusals = False, []
    for file in files_under(path, _SUFFIXES):
        try:
            sessions = _read_file(file)
        except LimitError:
            raise
        except UserError as error:
            refusals.append(error)
        else:
            found = True
            yield file, sessions
    if not found:
        raise UserError(f"No sessions were found in {path}. {refusals[0] if refusals else _REMEDY}")
    if refusals:
        # Warnings are published with results, so this one names no file.
        warn(f"Passed over {len(refusals):,} file(s) that hold no session we can read. Name one to see why.")


def _read_file(path: Path) -> list[Session]:
    file = JsonFile(path)
    values = iter(file)
    head = list(islice(values, _HEAD_VALUES))
    if not head:
        raise UserError(f"{path} is empty. {_REMEDY}")
    records = _records(head)
    if name := unsupported.format_of(records):
        raise UserError(f"{path}: {name} are not supported as sessions. {_REMEDY}")
    read = next((read for recognises, read in _FORMATS if recognises(records)), None)
    if read is None:
        raise UserError(f"{path} is not a session in a known format. {_REMEDY}")
    try:
        sessions = read(chain(head, values))
    except UserError as error:
        # A reader is not told which file its records come from.
        raise (error if str(path) in str(error) else type(error)(f"{path}: {error}")) from None
    if not sessions:
        raise UserError(f"{path} holds no request to a model. Give a session in which the model replied.")
    # Lost lines belong to the file, so they are counted once.
    sessions[0] = replace(sessions[0], skipped_lines=file.skipped_lines)
    return [replace(session, name=path.stem) for session in sessions]


def _records(values: list[Any]) -> list[Json]:
    return list(chain.from_iterable(map(records_in, values)))


class _Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._candidates: dict[str, Iterator[str]] = {}

    def unique(self, stem: str) -> str:
        base = re.sub(r"[^\w.-]+", "-", stem).strip("-.")[:80] or "session"
        candidates = self._candidates.setdefault(base, chain([base], (f"{base}-{n}" for n in count(2))))
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name
