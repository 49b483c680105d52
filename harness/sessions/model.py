"""What every reader produces.

These objects compare by identity, and a reader reuses the same object wherever a message, tool or
preamble is sent again. That is what lets planning skip work it has already done.
"""

from dataclasses import dataclass
from typing import Any, Literal

from harness.tools.definition import Tool

SectionCategory = Literal["system_prompt", "instruction_files", "skills", "mcp_tools", "extensions"]


@dataclass(frozen=True, eq=False)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    """`system` only for a notice in mid-conversation; the leading system text is the preamble."""
    text: str
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """On a tool result, the call that it answers."""


@dataclass(frozen=True, eq=False)
class Section:
    name: str
    category: SectionCategory
    text: str


@dataclass(frozen=True, eq=False)
class Preamble:
    sections: tuple[Section, ...]
    tools: tuple[Tool, ...]
    inferred: bool = False
    """The agent did not record all of it, so some or all is a stand-in."""

    @property
    def system_text(self) -> str:
        return "\n\n".join(section.text for section in self.sections)


@dataclass(frozen=True, eq=False)
class Compaction:
    summary: str
    dropped: tuple[Message, ...]
    """The messages that the summary replaced, an earlier summary included."""


@dataclass(frozen=True, eq=False)
class Request:
    preamble: Preamble
    messages: tuple[Message, ...]
    """The history as sent. Every call in it is followed by its result."""
    reply: Message | None
    """None where the recording stops before the reply."""
    added: tuple[Message, ...] = ()
    """What joined the history since the previous reply, summaries excepted. Chaining `added` and
    `reply` over a session gives its history with every compaction undone."""
    compaction: Compaction | None = None
    """A compaction that took place just before this request."""


@dataclass(frozen=True, eq=False)
class Session:
    name: str
    """Safe to publish: from the file's own name, never its folder or its text."""
    requests: tuple[Request, ...]
    skipped_lines: int = 0
