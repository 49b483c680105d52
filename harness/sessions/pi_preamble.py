"""The preamble that a pi session records."""

from dataclasses import dataclass, field
from functools import cached_property

from harness.jsonvalues import Json, as_object, as_objects, as_text
from harness.sessions.chat import text_of
from harness.sessions.model import Preamble, Section
from harness.sessions.sections import section, split_prompt
from harness.tools.definition import Tool
from harness.tools.reading import tools_from


@dataclass(frozen=True, eq=False)
class Folded:
    """System messages, each a patch on those before it, folded into one."""

    content: tuple[Section, ...] = ()
    sections: dict[str, Section] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)

    @cached_property
    def preamble(self) -> Preamble:
        sections = (*self.content, *self.sections.values())
        return Preamble(sections, tuple(self.tools.values()), tools_recorded=bool(sections))

    def patched(self, message: Json) -> "Folded":
        sections, tools = dict(self.sections), dict(self.tools)
        for name, text in as_object(message.get("sections")).items():
            if as_text(text):
                sections[name] = section(name, text)
            else:
                sections.pop(name, None)
        for removed in as_objects(message.get("toolsRemoved")):
            tools.pop(as_text(removed.get("name")), None)
        for tool in tools_from(message.get("toolsAdded")):
            tools[tool.name] = tool
        return Folded(self.content + split_prompt(text_of(message.get("content"))), sections, tools)

    def replaced(self, snapshot: Json) -> "Folded":
        """After a compaction. Usually its snapshot changes nothing, and then neither does this."""
        new = Folded().patched(snapshot)
        return self if repr(new.preamble) == repr(self.preamble) else new


def shared_preamble(entries: list[Json]) -> Preamble:
    """What `/share` appends to a session from before pi 0.86. Empty if there is none."""
    shares = [as_object(entry.get("data")) for entry in entries if entry.get("customType") == "pi.share"]
    data = shares[-1] if shares else {}
    return Folded().patched({"content": data.get("systemPrompt"), "toolsAdded": data.get("tools")}).preamble
