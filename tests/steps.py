"""Each context-saving step with a typical setting, and small sessions to try them on."""

import zlib

import numpy as np

from harness.context.builder import ContextBuilder
from harness.context.condition import Condition
from harness.context.helpers import Helpers
from harness.sessions.model import Message, Preamble, Section, ToolCall
from harness.tools.definition import Tool
from tests.conversations import session_of

STEPS = {
    "lazy": {"tool_loading": "lazy"},
    "phase": {"tool_loading": "phase"},
    "top_k": {"tool_loading": "top_k", "top_k_tools": 3},
    "shell": {"tool_surface": "shell", "swapped_tools": "mcp_and_custom"},
    "script": {"tool_surface": "script", "swapped_tools": "mcp_and_custom"},
    "result_cap": {"result_cap_tokens": 256},
    "fields": {"result_fields": 5},
    "items": {"result_items": 3},
    "changes": {"repeat_results": "changes"},
    "log_noise": {"log_noise": "filtered"},
    "watched": {"watched_status": "last_line"},
    "read_lines": {"read_lines": 40},
    "retries": {"retries": "dropped"},
    "never_made": {"retries": "never_made"},
    "notes": {"used_results": "note"},
    "compact": {"history": "compact"},
    "codex": {"history": "compact", "compact_rule": "codex"},
    "fifo": {"history": "fifo"},
    "priority": {"history": "priority"},
    "retrieve": {"history": "retrieve"},
    "restart": {"history": "restart"},
    "fresh": {"history": "fresh"},
    "file_cap": {"file_cap_tokens": 256},
    "entry_cap": {"entry_cap_bytes": 500},
    "budget": {"entry_budget_tokens": 1000},
    "on_demand": {"instruction_files": "on_demand"},
    "changing_last": {"section_order": "changing_last", "cache": "timestamp"},
    "appended": {"section_order": "appended", "cache": "timestamp"},
    "strict": {"preamble_mode": "strict"},
    "worst": {"preamble_mode": "strict", "preamble_case": "worst"},
}


class WordEmbedder:
    """Counts words, so that properties can be tried on many sessions without the real model."""

    def embed(self, text):
        vector = np.full(64, 1e-3, dtype=np.float32)
        for word in text.lower().split():
            vector[zlib.crc32(word.encode()) % 64] += 1
        return vector / np.linalg.norm(vector), 0.5

    def footprint(self):
        return 2.0, 1000


def built(renderer, session, window_tokens=131_072, helpers=None, **axes):
    builder = ContextBuilder(renderer, window_tokens, (), 0, helpers or Helpers(WordEmbedder()))
    return builder.built(session, Condition(**axes))


def size(renderer, request):
    return len(renderer.prompt(request.preamble, request.messages).tokens)


def schema(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


TOOLS = (
    Tool("read", "Read a file.", schema("path"), "builtin_tools"),
    Tool("bash", "Run a command.", schema("command"), "builtin_tools"),
    Tool("edit", "Change a file.", schema("path"), "builtin_tools"),
    Tool("mcp__tracker__get_issue", "Get an issue.", schema("number"), "mcp_tools"),
)
ISSUE = TOOLS[-1].name
SYSTEM = Section("system", "system_prompt", "You are a careful coding agent.")
PREAMBLE = Preamble((SYSTEM,), TOOLS)


def user(text):
    return [Message("user", text)]


def said(text):
    return [Message("assistant", text)]


def call(name, result, failed=False, reasoning="", **arguments):
    reply = Message("assistant", "", reasoning, (ToolCall("call_0", name, arguments),))
    return [reply, Message("tool", result, call_id="call_0", failed=failed)]


def session(*parts, preamble=PREAMBLE):
    return session_of([message for part in (*parts, said("Done.")) for message in part], preamble)


def results(request):
    return [message.text for message in request.messages if message.role == "tool"]
