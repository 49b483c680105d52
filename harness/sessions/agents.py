"""What is known of each agent: how its prompt gives it away, its own tools, and where its sections start."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from harness.tools.definition import Tool
from harness.tools.reading import BUILTIN_NAMES

OPENCODE_QUESTION = "What did we do so far?"
"""What OpenCode sends in the user's name before a summary."""


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    sign: str
    """A pattern that its prompt matches."""
    tools: str
    """The names of its built-in tools, besides those of pi, which count as built-in everywhere."""
    markers: tuple[tuple[str, str], ...] = ()
    """A section's name, and a pattern for a line that starts it. With no name, text to pass over."""

    def categorised(self, tools: Iterable[Tool]) -> tuple[Tool, ...]:
        own = set(self.tools.split())
        return tuple(self._categorised(tool, tool.name in own) for tool in tools)

    def _categorised(self, tool: Tool, is_own: bool) -> Tool:
        if is_own and tool.category == "custom_tools":
            return replace(tool, category="builtin_tools")
        # gptme calls a server's tool `server.tool`.
        return replace(tool, category="mcp_tools") if self is GPTME and "." in tool.name else tool

    def marks(self, text: str) -> Iterator[tuple[str, int]]:
        """The name and position of each section that starts in the text."""
        pattern = "|".join(f"^({pattern})" for _, pattern in self.markers)
        for match in re.finditer(pattern, text, re.MULTILINE):
            if match.lastindex and (name := self.markers[match.lastindex - 1][0]):
                yield name, match.start()


_REMINDER = r"(?:<system-reminder>\n)?"
_CLAUDE_INSTRUCTIONS = r"(?:<system-reminder>\n.*\n)?# claudeMd$"
_CLAUDE_SKILLS = _REMINDER + "The following skills are available"
_CODEX_INSTRUCTIONS = "# AGENTS.md instructions|<user_instructions>"
_INJECTED = re.compile(
    f"{_CLAUDE_INSTRUCTIONS}|{_CLAUDE_SKILLS}|{_CODEX_INSTRUCTIONS}|<environment_context>", re.MULTILINE
)

PI = Agent("pi", r"<cwd>\n|\nCurrent working directory:", "")
CLAUDE_CODE = Agent(
    "claude-code",
    r"\A[\s\S]{0,400}You are (?:Claude Code|a Claude agent)"
    r"|\n# claudeMd\n|<system-reminder>\nThe following skills",
    "Agent AskUserQuestion Bash BashOutput CronCreate CronDelete CronList Edit EnterPlanMode "
    "EnterWorktree ExitPlanMode ExitWorktree Glob Grep KillBash KillShell LS LSP ListMcpResourcesTool "
    "Monitor MultiEdit NotebookEdit NotebookRead PowerShell Read ReadMcpResourceTool SendMessage Skill "
    "SlashCommand Task TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TeamCreate TeamDelete "
    "TodoRead TodoWrite ToolSearch WebFetch WebSearch Write",
    (
        ("instructions", _CLAUDE_INSTRUCTIONS),
        ("skills", _CLAUDE_SKILLS),
        ("mcp_servers", _REMINDER + "# MCP Server Instructions"),
        ("environment", "# currentDate$|gitStatus:"),
    ),
)
CODEX = Agent(
    "codex",
    r"\A.{0,200}Codex|<permissions instructions>\n|<environment_context>\n|\A# AGENTS.md instructions",
    "apply_patch close_agent create_goal exec exec_command get_goal image_generation js_repl list_agents "
    "list_mcp_resource_templates list_mcp_resources local_shell read_mcp_resource request_permissions "
    "request_user_input resume_agent send_input send_message shell shell_command spawn_agent update_goal "
    "update_plan view_image wait wait_agent web_search write_stdin",
    (
        ("instructions", _CODEX_INSTRUCTIONS),
        ("skills", "<skills_instructions>"),
        ("mcp_servers", "<apps_instructions>"),
        ("plugins", "<plugins_instructions>"),
        ("environment", "<environment_context>"),
        ("system", "<permissions instructions>|<collaboration_mode>"),
    ),
)
GPTME = Agent(
    "gptme",
    r"\A.{0,40}You are gptme|\*End of Tools List\.\*|\n# System Prompt Cache Boundary",
    "append browser chats choice clarify complete computer convert elicit form gh hashline_edit ipython "
    "mcp memory morph patch patch_many progress recall request_tool_change restart save screenshot shell "
    "subagent tmux todo vent vision watch",
    (
        # An included file has headings of its own.
        ("", r"````\S+\n[\s\S]*?(?:^````$|\Z)"),
        ("tool_docs", "# Tools Overview|<tools>"),
        ("skills", "## Available Skills"),
        ("instructions", "## (?:Agent Instructions|Selected files|Persistent Memory)"),
        (
            "environment",
            "# Project Workspace|## (?:Current Project:|Current Date|Project Structure|Git Status)"
            "|## System Information",
        ),
        ("computed_context", "## Computed context|# Recent Conversation Context"),
        ("lessons", "# Relevant Lessons"),
        ("system", "# About |# Agent Profile:|# System Prompt Cache Boundary"),
    ),
)
OPENCODE = Agent(
    "opencode",
    r"\A.{0,40}You are (?i:opencode)|You are powered by the model named.*\n.*\n<env>",
    "apply_patch batch codesearch execute glob invalid list lsp multiedit patch plan_enter plan_exit "
    "question skill task todoread todowrite webfetch websearch",
    (
        ("environment", "You are powered by the model named"),
        ("instructions", "Instructions from: "),
        ("skills", "Skills provide specialized instructions|<available_skills>"),
    ),
)
OPENHANDS = Agent(
    "openhands",
    r"\A.{0,40}You are OpenHands",
    "browser execute_bash execute_ipython_cell file_editor finish str_replace_editor task_tracker "
    "terminal think",
    (("instructions", "<REPO_CONTEXT>"), ("skills", "<SKILLS>")),
)
SWE_AGENT = Agent(
    "swe-agent",
    r"\ASETTING: You are an autonomous programmer",
    "create find_file goto insert open scroll_down scroll_up search_dir search_file str_replace_editor "
    "submit",
)
_UNKNOWN = Agent("", "", "")
# A prompt can quote another agent's name, so the most particular signs come first.
_AGENTS = (PI, CLAUDE_CODE, GPTME, OPENCODE, OPENHANDS, SWE_AGENT, CODEX, _UNKNOWN)
OWN_TOOL_NAMES = frozenset(BUILTIN_NAMES).union(*(agent.tools.split() for agent in _AGENTS))


def agent_of(prompt: str) -> Agent:
    return next(agent for agent in _AGENTS if re.search(agent.sign, prompt))


def agent_named(name: str) -> Agent:
    return next((agent for agent in _AGENTS if agent.name == name), _UNKNOWN)


def injected_parts(texts: Iterable[str]) -> int:
    """How many opening parts of a user's message are really instructions, skills or the environment."""
    parts = 0
    for index, text in enumerate(texts, 1):
        if _INJECTED.match(text):
            parts = index
        # Other notes of the agent's can stand between those, but nothing that was typed.
        elif not text.startswith("<system-reminder>"):
            break
    return parts
