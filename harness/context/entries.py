"""Finds the instruction files and the entries in a section of the system text."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

from harness.sessions.model import Section

_TAGGED_FILE = re.compile(r'<(project_instructions|file) path="([^"\n]*)">\n')
_HEADED_FILE = re.compile(
    r"^(?:## |Contents of |Instructions from: )((?:[A-Za-z]:)?[/\\~.]\S*\.\w+).*\n+", re.M
)
_SKILL = re.compile(r"[ \t]*<skill>(?:(?!<skill>).)*?</skill>\n?|^- [\w.:-]+: [^\n]*\n?", re.S | re.M)
_DESCRIPTION = re.compile(r"(?<=<description>).*?(?=</description>)|(?<=: ).*", re.S)
_NAME = re.compile(r"(?<=<name>)[^<]*|(?<=\A- )[\w.-]+")
_LOCATION = re.compile(r"(?<=<location>)[^<]*")
_HEADING_OR_FENCE = re.compile(r"^(?:```|#{1,6} +(.*))", re.M)
_CLOSING_TAG = re.compile(r"\n</[\w-]+>\Z")


@dataclass(frozen=True)
class Part:
    section: Section
    source: str
    """Where the whole of it can be read."""
    title: str
    start: int
    end: int
    body: tuple[int, int]
    """The span that a cap may shorten."""

    @property
    def text(self) -> str:
        return self.section.text[self.start : self.end]


def files_in(section: Section) -> list[Part]:
    """A section that names no file is taken as one."""
    if section.category != "instruction_files":
        return []
    text, stop = section.text, _content_end(section)
    if tags := list(_TAGGED_FILE.finditer(text)):
        places = [(tag[2], tag.end(), text.find(f"\n</{tag[1]}>", tag.end() - 1)) for tag in tags]
    else:
        heads = list(_HEADED_FILE.finditer(text))
        ends = [*(head.start() for head in heads[1:]), stop]
        places = [(head[1], head.end(), end) for head, end in zip(heads, ends, strict=False)]
    files: list[Part] = []
    for source, start, end in places or [(section.name, 0, stop)]:
        if not files or start >= files[-1].end:
            files.append(_part(section, source, "", start, stop if end < 0 else max(start, end)))
    return files


def entries_in(section: Section) -> list[Part]:
    if section.category == "skills":
        return [_skill(section, found) for found in _SKILL.finditer(section.text)]
    if section.category == "extensions":
        return headed_parts(_part(section, section.name, "", 0, _content_end(section)))
    return [entry for file in files_in(section) for entry in headed_parts(file)]


def headed_parts(file: Part) -> list[Part]:
    headings, fenced = [], False
    for found in _HEADING_OR_FENCE.finditer(file.section.text, file.start, file.end):
        fenced ^= found[1] is None
        if found[1] is not None and not fenced:
            headings.append((found.start(), found[1].strip()))
    return [
        _part(file.section, file.source, title, start, end)
        for (start, title), (end, _) in pairwise([*headings, (file.end, "")])
    ]


def with_bodies(section: Section, parts: Iterable[Part], change: Callable[[Part, str], str]) -> Section:
    return spliced(section, [(*part.body, change(part, section.text[slice(*part.body)])) for part in parts])


def spliced(section: Section, edits: Iterable[tuple[int, int, str]]) -> Section:
    pieces, position = [], 0
    for start, end, text in sorted(edits):
        pieces += [section.text[position:start], text]
        position = end
    text = "".join((*pieces, section.text[position:]))
    return section if text == section.text else replace(section, text=text)


def _content_end(section: Section) -> int:
    closing = _CLOSING_TAG.search(section.text)
    return closing.start() if closing else len(section.text)


def _part(section: Section, source: str, title: str, start: int, end: int) -> Part:
    return Part(section, source, title, start, end, (start, start + len(section.text[start:end].rstrip())))


def _skill(section: Section, found: re.Match[str]) -> Part:
    location = _LOCATION.search(found[0])
    tag = found[0].find("<description>")
    description = _DESCRIPTION.search(
        section.text, found.start() + max(tag, 0), found.start() + len(found[0].rstrip())
    )
    body = description.span() if description else (found.end(), found.end())
    name = _NAME.search(found[0])
    source, title = location[0] if location else section.name, name[0] if name else ""
    return Part(section, source, title, found.start(), found.end(), body)
