"""A system prompt as named sections, each with a category."""

import re
from collections.abc import Iterator
from itertools import groupby

from harness.sessions.agents import PI, Agent, agent_of
from harness.sessions.model import Section, SectionCategory

_CATEGORIES: dict[str, SectionCategory] = {
    "system": "system_prompt",
    "preamble": "system_prompt",
    "tools": "system_prompt",
    "rules": "system_prompt",
    "docs": "system_prompt",
    "model": "system_prompt",
    "cwd": "system_prompt",
    "addendum": "instruction_files",
    "project_context": "instruction_files",
    "skills": "skills",
    "mcp_servers": "mcp_tools",
    "codemode": "mcp_tools",
    # The other agents' sections.
    "environment": "system_prompt",
    "tool_docs": "system_prompt",
    "instructions": "instruction_files",
    "deferred_tools": "mcp_tools",
}
# How each part began before pi 0.86 gave it a tag, in the order in which the parts come.
_FLAT_OPENINGS: tuple[tuple[str, str | tuple[str, ...] | None], ...] = (
    ("tools", "Available tools:"),
    ("rules", "Guidelines:"),
    ("docs", "Pi documentation"),
    ("addendum", None),
    ("project_context", ("<project_context>", "# Project Context")),
    ("skills", "The following skills provide"),
    ("cwd", ("Current date", "Current working directory:")),
)


def section(name: str, text: str) -> Section:
    return Section(name, _category(name), text)


def _category(name: str) -> SectionCategory:
    return _CATEGORIES.get(name, "extensions")


def split_prompt(text: str, agent: Agent | None = None) -> tuple[Section, ...]:
    """Cuts only between lines, so that joining the sections gives back the text exactly."""
    agent = agent or agent_of(text)
    if agent is not PI:
        return tuple(_marked_sections(text, agent)) if text else ()
    paragraphs = text.split("\n\n")
    if "<cwd>\n" in text:
        names = _tagged_names(paragraphs, set(re.findall(r"\n</([\w-]+)>", text)))
    else:
        names = _flat_names(paragraphs)
    runs = groupby(zip(names, paragraphs, strict=True), key=lambda pair: pair[0])
    return tuple(section(name, "\n\n".join(part for _, part in run)) for name, run in runs) if text else ()


def _marked_sections(text: str, agent: Agent) -> Iterator[Section]:
    name, start, joint = "system", 0, "\n\n"
    for next_name, position in agent.marks(text):
        if next_name != name and (before := text[start:position]).strip():
            next_joint = "\n\n" if before.endswith("\n\n") else "\n"
            yield Section(name, _category(name), before.removesuffix(next_joint), joint)
            start, joint = position, next_joint
        name = next_name
    yield Section(name, _category(name), text[start:], joint)


def _tagged_names(paragraphs: list[str], closed_tags: set[str]) -> Iterator[str]:
    name, inside = "preamble", False
    for paragraph in paragraphs:
        opening = None if inside else re.match(r"<([\w-]+)>(\n|$)", paragraph)
        # Before pi's first tag, an unknown one is part of the user's own prompt.
        if opening and opening[1] in closed_tags and (opening[1] in _CATEGORIES or name != "preamble"):
            name, inside = opening[1], True
        yield name
        inside = inside and not paragraph.endswith(f"</{name}>")


def _flat_names(paragraphs: list[str]) -> Iterator[str]:
    name, later = "preamble", _FLAT_OPENINGS
    for paragraph in paragraphs:
        if name == "docs":
            # Appended text has no marker: it is whatever follows the paragraph on documentation.
            name = "addendum"
        for index, (candidate, opening) in enumerate(later):
            if opening and paragraph.lstrip("\n").startswith(opening):
                name, later = candidate, later[index + 1 :]
                break
        yield name
