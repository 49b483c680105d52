"""What every reader produces.

These objects compare by identity, and a reader reuses the same object wherever a message, tool or
preamble is sent again. That is what lets planning skip work it has already done.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.tools.definition import Tool

SectionCategory = Literal[
    "system_prompt", "instruction_files", "skills", "mcp_tools", "extensions", "padding"
]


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
    failed: bool = False
    """On a tool result, that the recording marks it as an error."""
    wire: dict[str, Any] | None = field(default=None, init=False, repr=False)
    """The chat message as sent, for `export`. `dataclasses.replace` drops it, so it never goes stale."""


History = tuple[Message, ...]


@dataclass(frozen=True, eq=False)
class Section:
    name: str
    category: SectionCategory
    text: str
    joint: str = "\n\n"
    """What stands between the section before and this one."""


@dataclass(frozen=True, eq=False)
class Preamble:
    sections: tuple[Section, ...]
    tools: tuple[Tool, ...]
    inferred: bool = False
    """The agent did not record all of it, so some or all is a stand-in."""
    estimated_tokens: int | None = None
    """For a stand-in, the size of the whole real preamble, estimated from recorded usage."""
    tools_recorded: bool = False
    """The recording would show any tools, so an empty `tools` means that none were sent."""
    partial: bool = False
    """The agent is known to send more than this, such as built-in tools that it never records."""
    wire: dict[str, Any] | None = field(default=None, init=False, repr=False)
    """The leading `messages` and the `tools` as sent. Dropped by `dataclasses.replace`, as on Message."""

    @property
    def system_text(self) -> str:
        return "".join((part.joint if index else "") + part.text for index, part in enumerate(self.sections))

    def with_sections(self, sections: tuple[Section, ...]) -> "Preamble":
        """Itself, if they are the ones that it has."""
        return self if sections == self.sections else replace(self, sections=sections)


@dataclass(frozen=True, eq=False)
class Compaction:
    summary: str
    dropped: History
    """The messages that the summary replaced, an earlier summary included."""


@dataclass(frozen=True, eq=False)
class Request:
    preamble: Preamble
    messages: History
    """The history as sent. Every call in it is followed by its result."""
    reply: Message | None
    """None where the recording does not hold the reply, or the reply failed."""
    added: History = ()
    """What joined the history since the previous reply, summaries excepted."""
    compaction: Compaction | None = None
    """A compaction that took place just before this request."""
    recorded_tokens: int | None = None
    """The prompt's size as the recording's own model counted it."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The rest of a logged request's body, such as `model` and `temperature`."""
    position: int = 0
    """Orders the requests of one file, across its sessions."""
    reply_tokens: int | None = None
    """The reply's size, thinking included, as the recording's own model counted it."""
    acceptable: tuple[str, ...] | None = None
    """On a labelled task, every tool that is a right next call; empty where none should be called."""
    copied: int = 0
    """How many of `added`, from the first, are history that another session holds too, as in a fork."""
    other_calls: tuple[ToolCall, ...] = ()
    """Calls that `reply` does not list: those of a failed reply, written as text, or made by a script."""
    stamp: str = ""
    """Recorded ids or times that tell this request from any other, and that a copy of it keeps."""

    @property
    def new_messages(self) -> History:
        """`added` and the reply. Chained over a session, they are its history with compactions undone."""
        return (*self.added, self.reply) if self.reply else self.added


@dataclass(frozen=True, eq=False)
class Session:
    name: str
    """Safe to publish: from the file's own name, never its folder or its text."""
    requests: tuple[Request, ...] = field(repr=False)
    skipped_lines: int = 0
    side_requests: tuple[Request, ...] = field(default=(), repr=False)
    """A log's requests for titles and summaries, kept on its first session. They are not turns."""
    abandoned: bool = False
    """A branch that its user left. It starts in mid-conversation, so it is exported but not replayed."""
    file_number: int = 0
    """The same for sessions that came from one file, or from one session of a database."""
    modified_ns: int = 0
    """When its file was last written."""
    agent: str = ""
    """Which program wrote it, where the format or the prompt shows that."""
    subagent: bool = False
    tool_calls: Counter[str] = field(default_factory=Counter)
    """The calls made in it, by tool, failed replies included. No call counts in two sessions."""

    @property
    def preamble_inferred(self) -> bool:
        return any(request.preamble.inferred for request in self.requests)

    @property
    def thinks(self) -> bool:
        return any(request.reply and request.reply.reasoning for request in self.requests)

    def history_calls(self) -> Iterator[ToolCall]:
        """The calls that its history holds. Unlike `tool_calls`, with copied ones and without failed ones."""
        return (call for request in self.requests for m in request.new_messages for call in m.calls)
