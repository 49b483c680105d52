"""Adds tools to a preamble or takes them away, along with their lines in the system text's list of tools."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from harness.sessions.model import Preamble
from harness.tools.definition import Tool
from harness.tools.descriptions import split_first_sentence

_LISTED = re.compile(r"^- ([\w.:-]+): (.*)(\n|\Z)", re.M)


def without_tools(preamble: Preamble, names: Collection[str]) -> Preamble:
    gone = {tool.name for tool in preamble.tools if tool.name in names}
    return _changed(preamble, {}, gone) if gone else preamble


def with_tools(preamble: Preamble, added: Mapping[Tool, str]) -> Preamble:
    """Each goes last, where an extension's tools go. It is listed if the tool that it maps to is."""
    return _changed(preamble, added, ())


def with_replacements(preamble: Preamble, twins: Mapping[Tool, str]) -> Preamble:
    """Takes away the originals of twins that are offered, and gives each twin its original's place."""
    places = {tool.name: place for place, tool in enumerate(preamble.tools)}
    fewer = without_tools(preamble, set(twins.values()))
    return replace(fewer, tools=tuple(sorted(fewer.tools, key=lambda t: places[twins.get(t, t.name)])))


def _changed(preamble: Preamble, added: Mapping[Tool, str], gone: Collection[str]) -> Preamble:
    def lines(found: re.Match[str]) -> str:
        name, snippet, end = found.groups()
        listed = [] if name in gone else [(name, snippet)]
        listed += [
            (tool.name, snippet if tool.twin_of else split_first_sentence(tool.description)[0])
            for tool, beside in added.items()
            if beside == name
        ]
        return "\n".join(f"- {name}: {snippet}" for name, snippet in listed) + (end if listed else "")

    sections = tuple(
        replace(section, text=_LISTED.sub(lines, section.text))
        if section.category == "system_prompt"
        else section
        for section in preamble.sections
    )
    tools = (*(tool for tool in preamble.tools if tool.name not in gone), *added)
    return replace(preamble, sections=sections, tools=tools)
