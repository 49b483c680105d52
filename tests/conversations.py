"""Sessions and templates for tests."""

from functools import cache

from hypothesis import strategies as st

from harness.prompts.probing import choose_template
from harness.prompts.renderer import Renderer
from harness.sessions.model import Message, Preamble, Request, Section, Session, ToolCall
from harness.sessions.reading import read_sessions
from harness.shipped import DATA
from harness.tools.definition import Tool
from tests.conftest import SAMPLES

TEMPLATES = sorted((SAMPLES / "templates").glob("*.jinja"))
# None is the model's own, which for SmolLM2 means the built-in format.
EVERY_TEMPLATE = [None, *TEMPLATES]
SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "A path."},
        "limit": {"type": "integer", "description": "A count."},
    },
    "required": ["path"],
}
TOOLS = (Tool("read", "Read a file.", SCHEMA, "builtin_tools"), Tool("scan", "Scan a folder.", SCHEMA))
PREAMBLE = Preamble(
    (
        Section("role", "system_prompt", "You are a careful coding agent."),
        Section("rules", "instruction_files", "Run the tests after each change. Keep diffs small."),
    ),
    TOOLS,
)


def template_id(path):
    return path.stem if path else "builtin"


def renderer_for(model, path=None):
    return Renderer(model, choose_template(model, path).template)


@cache
def shipped(name):
    return read_sessions([DATA / "sessions" / f"{name}.jsonl"])[0]


def session_of(messages, preamble=PREAMBLE):
    """One request for each assistant message."""
    requests, start = [], 0
    for index, message in enumerate(messages):
        if message.role == "assistant":
            requests.append(Request(preamble, tuple(messages[:index]), message, tuple(messages[start:index])))
            start = index + 1
    return Session("made-up", tuple(requests))


_FRAGMENTS = [
    "a",
    " word",
    "\n",
    "  ",
    "é",
    "😀",
    '"',
    "\\",
    "<|im_end|>",
    "<|im_",
    "start|>",
    "</think>",
    "42",
]
texts = st.lists(st.sampled_from(_FRAGMENTS), max_size=6).map("".join)


@st.composite
def conversations(draw):
    """Valid histories with reasoning, parallel calls, notices and users who interrupt."""
    messages = [Message("user", draw(texts))]
    for number in range(draw(st.integers(1, 9))):
        calls = tuple(
            ToolCall(f"call_{number}_{n}", "read", {"path": draw(texts)})
            for n in range(draw(st.integers(0, 2)))
        )
        messages.append(Message("assistant", draw(texts), draw(texts), calls))
        messages += [Message("tool", draw(texts), call_id=call.id) for call in calls]
        roles = draw(st.lists(st.sampled_from(["user", "user", "system"]), min_size=not calls, max_size=2))
        messages += [Message(role, draw(texts)) for role in roles]
    return messages
