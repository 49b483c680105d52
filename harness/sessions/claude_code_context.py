"""What Claude Code attaches to a conversation: part of the preamble at its start, and messages later."""

from dataclasses import replace
from typing import Any

from harness.jsonvalues import Json, as_objects, as_text, as_texts, dig
from harness.sessions.agents import CLAUDE_CODE
from harness.sessions.chat import text_of, texts_of, user_wire
from harness.sessions.model import Preamble, Section
from harness.sessions.sections import section, split_prompt
from harness.tools.definition import Tool
from harness.tools.reading import tools_from

# An attachment's type: the section that it makes at the start, if any, and where its text is.
_ATTACHMENTS: dict[str, tuple[str, tuple[str, ...]]] = {
    "instructions": ("instructions", ("files",)),
    "nested_memory": ("instructions", ("content", "content")),
    "skill_listing": ("skills", ("content",)),
    "mcp_instructions_delta": ("mcp_servers", ("addedBlocks",)),
    "deferred_tools_delta": ("deferred_tools", ("addedLines",)),
    "agent_listing_delta": ("subagents", ("addedLines",)),
    "hook_additional_context": ("hooks", ("content",)),
    "queued_command": ("", ("prompt",)),
    "file": ("", ("content", "file", "content")),
    "edited_text_file": ("", ("snippet",)),
    "invoked_skills": ("", ("skills",)),
}


class Context:
    """It is open from the start, and again from each compaction, until the next reply."""

    def __init__(self) -> None:
        self._system: tuple[Section, ...] = ()
        self._tools: tuple[Tool, ...] = ()
        self._sections: dict[str, Section] = {}
        self._renewed: set[str] | None = set()
        """While it is open, the sections that were attached since it opened."""
        self._preamble = Preamble((), (), partial=True)

    def reopen(self) -> None:
        self._renewed = set()

    def close(self) -> Preamble:
        """The preamble of the request that is sent now."""
        self._renewed = None
        sections = (*self._system, *self._sections.values())
        texts = [part.text for part in sections]
        if (
            texts != [part.text for part in self._preamble.sections]
            or self._tools is not self._preamble.tools
        ):
            self._preamble = Preamble(sections, self._tools, partial=not (self._system and self._tools))
        return self._preamble

    def attach(self, attachment: Any) -> list[Json]:
        """Gives back the message that it becomes, if it is not part of the preamble."""
        kind = as_text(dig(attachment, "type"))
        if kind == "prompt_snapshot":
            self._snapshot(attachment)
        if kind not in _ATTACHMENTS:
            return []
        name, keys = _ATTACHMENTS[kind]
        held = dig(attachment, *keys)
        files = [item["content"] for item in as_objects(held) if "content" in item]
        text = text_of(files or held)
        return [user_wire([text])] if text and not (name and self._joined(section(name, text))) else []

    def took(self, wire: Json) -> bool:
        """Takes a message of injected instructions into the preamble, if it is still open."""
        return all(map(self._joined, split_prompt(text_of(wire["content"]), CLAUDE_CODE)))

    def _joined(self, part: Section) -> bool:
        if self._renewed is None:
            return False
        # Text of the agent's own here must not pass for the system prompt.
        part = replace(part, category="extensions") if part.category == "system_prompt" else part
        if part.name in self._renewed:
            part = replace(part, text=f"{self._sections[part.name].text}\n\n{part.text}")
        self._sections[part.name] = part
        self._renewed.add(part.name)
        return True

    def _snapshot(self, snapshot: Json) -> None:
        texts = [*texts_of(snapshot.get("cliPrefix")), *as_texts(snapshot.get("systemPrompt"))]
        self._system = split_prompt("\n".join(texts), CLAUDE_CODE) or self._system
        # Without their schemas, the tools would look far smaller than they are.
        tools = CLAUDE_CODE.categorised(tools_from(snapshot.get("tools"), sent=True))
        if any(tool.parameters.get("properties") for tool in tools) and repr(tools) != repr(self._tools):
            self._tools = tools
