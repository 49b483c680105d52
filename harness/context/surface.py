"""MCP tools swapped for a command line, or for one script that batches their calls."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from harness.context.condition import Condition
from harness.context.exchanges import Exchange, answered, rewritten, with_runs_merged
from harness.context.kinds import SCRIPT_TOOL, kind_of
from harness.context.offering import without_tools
from harness.sessions.model import Message, Preamble, Request, Section, ToolCall
from harness.tools.definition import Tool
from harness.tools.parameters import parameter_names


def _tool(name: str, description: str, parameter: str) -> Tool:
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return Tool(name, description, schema)


_SHELL = _tool("shell", "Run a shell command and return its output.", "command")
_SCRIPT = _tool(SCRIPT_TOOL, "Run a Python script and return what it prints.", "code")
_GUIDES = {
    "shell": "Run these in the shell as `mcp NAME --option value`; `mcp NAME --help` explains one: ",
    "script": f"In {SCRIPT_TOOL}, `call(NAME, arguments)` runs one of these and `help(NAME)` explains it. "
    "Put a loop of calls in one script: ",
}


class Surface:
    def __init__(self, condition: Condition) -> None:
        self._mode = condition.tool_surface
        self._categories = {"mcp_tools", *(("custom_tools",) if condition.swapped_tools != "mcp" else ())}
        self.preamble = cache(self._swapped_preamble)
        self._swapped = cache(self._swapped_names)
        self._reply = cache(self._swapped_reply)
        self._offered_with: dict[Message, Preamble] = {}

    def requests(self, requests: Sequence[Request]) -> list[Request]:
        self._note_preambles(requests)
        if self._mode == "script":
            requests = with_runs_merged(requests, self._is_loop, _as_parallel_calls)
            self._note_preambles(requests)
        return [replace(r, preamble=self.preamble(r.preamble)) for r in rewritten(requests, self._exchange)]

    def _note_preambles(self, requests: Sequence[Request]) -> None:
        """A reply is rewritten by the tools on offer when it first appears."""
        for request in reversed(requests):
            messages = (*request.messages, *request.added, *filter(None, [request.reply]))
            self._offered_with |= dict.fromkeys(messages, request.preamble)

    def _swapped_names(self, preamble: Preamble) -> dict[str, None]:
        shell = _shell_of(preamble)
        return dict.fromkeys(
            t.name for t in preamble.tools if t.category in self._categories and t is not shell
        )

    def _carrier(self, preamble: Preamble) -> Tool:
        return _SCRIPT if self._mode == "script" else _shell_of(preamble) or _SHELL

    def _swapped_preamble(self, preamble: Preamble) -> Preamble:
        if not (names := self._swapped(preamble)):
            return preamble
        fewer, carrier = without_tools(preamble, names), self._carrier(preamble)
        # The names stay, or the model could not know what there is to run.
        guide = Section("commands", "mcp_tools", _GUIDES[self._mode] + ", ".join(names))
        tools = fewer.tools if carrier in fewer.tools else (*fewer.tools, carrier)
        return replace(fewer, sections=(*fewer.sections, guide), tools=tools)

    def _calls_swapped(self, reply: Message) -> list[ToolCall]:
        preamble = self._offered_with.get(reply)
        return [call for call in reply.calls if preamble and call.name in self._swapped(preamble)]

    def _is_loop(self, before: Exchange, after: Exchange) -> bool:
        calls = (*before[0].calls, *after[0].calls)
        return len({call.name for call in calls}) == 1 and bool(self._calls_swapped(after[0]))

    def _swapped_reply(self, reply: Message) -> Message:
        swapped = self._calls_swapped(reply)
        carrier = self._carrier(self._offered_with[reply])
        parameter = _text_parameter(carrier)
        if self._mode == "shell":
            texts = {call: _command(call) for call in swapped}
        else:
            texts = {swapped[0]: _script(swapped)}
        calls = (
            ToolCall(call.id, carrier.name, {parameter: texts[call]}) if call in texts else call
            for call in reply.calls
            if call in texts or call not in swapped
        )
        return replace(reply, calls=tuple(calls))

    def _exchange(self, exchange: Exchange) -> Exchange:
        if not (swapped := self._calls_swapped(exchange[0])):
            return exchange
        results = [result for call, result in answered(exchange) if call in swapped]
        if self._mode == "shell" or len(results) < 2:
            return (self._reply(exchange[0]), *exchange[1:])
        printed = Message("tool", "\n".join(result.text for result in results), call_id=swapped[0].id)
        rest = (printed if m is results[0] else m for m in exchange[1:] if m not in results[1:])
        return (self._reply(exchange[0]), *rest)


def _shell_of(preamble: Preamble) -> Tool | None:
    return next((tool for tool in preamble.tools if kind_of(tool) == "shell"), None)


def _text_parameter(tool: Tool) -> str:
    return next((name for name in parameter_names(tool) if name in ("command", "cmd", "code")), "command")


def _as_parallel_calls(run: list[Exchange]) -> Exchange:
    calls = tuple(call for exchange in run for call in exchange[0].calls)
    return (replace(run[0][0], calls=calls), *(result for exchange in run for result in exchange[1:]))


def _command(call: ToolCall) -> str:
    words = ["mcp", call.name]
    for key, value in call.arguments.items():
        words += [f"--{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
    return shlex.join(words)


def _script(calls: list[ToolCall]) -> str:
    if len(calls) > 1 and len({call.name for call in calls}) == 1:
        return f"for a in {[call.arguments for call in calls]!r}:\n    print(call({calls[0].name!r}, a))"
    return "\n".join(f"print(call({call.name!r}, {call.arguments!r}))" for call in calls)
