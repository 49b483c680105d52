"""Steps that shorten one tool result, from it and its call alone."""

import re
from collections.abc import Sequence
from itertools import groupby

from harness.context.condition import Condition
from harness.context.cutting import Size
from harness.context.exchanges import rewritten, with_results
from harness.context.json_results import narrowed
from harness.context.kinds import EXIT_STATUS, Kind, command_of, kind_of, reads_whole_file, source_of
from harness.sessions.model import Message, Request, ToolCall
from harness.tools.names import words_of

AXES = ("watched_status", "log_noise", "result_items", "result_fields", "kept_fields", "read_lines")
ALARM = re.compile(r"error|fail|warn|fatal|exception|traceback|panic|denied", re.I)
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_WATCHING = re.compile(
    r"(?:^|[;&|] *)(?!(?:grep|rg|git|cat|man|echo|ls|find) )(?:[\w./-]+ ){0,3}(?:watch|wait)(?: |$)"
    r"|--(?:watch|follow|wait)\b(?<!git log --follow)"
    r"|\brollout status\b|\b(?:while|until|for)\b.{0,300}\bsleep\b"
)
_NOISE = re.compile(
    r"^.{0,48}?(?<![\w.'\"])(?:DEBUG|TRACE|VERBOSE)\b(?! *[=,.)])"
    r"|(?:\.\.\. ok|\bPASSED(?: +\[ *\d+%\])?)$|^\s*(?:[✓✔√]|PASS |ok \d|--- PASS|=== RUN)"
    r"|^\s*(?:\[ *\d+(?:%|/\d+)\]|npm (?:http|timing|info)\b|(?:Get|Hit):\d|Requirement already satisfied"
    r"|(?:Downloading|Downloaded|Collecting|Compiling|Unpacking|Resolving|Fetching|Using cached) )"
    r"|\d%\s*[|\[]|[━█]{8}"
)
_SHOWS_SOURCE = re.compile(r"\bgit (?:diff|show|grep|blame)\b")
_SEARCHING = re.compile(r"(?:cd \S+ && )?(?:git grep|grep|rg|find|fd) [^;&]*$")


def with_filtered_results(
    requests: Sequence[Request], recorded: Sequence[Request], condition: Condition, count_tokens: Size
) -> list[Request]:
    preambles = dict.fromkeys(request.preamble for request in (*recorded, *requests))
    kinds = {tool.name: kind_of(tool) for preamble in preambles for tool in preamble.tools}

    def change(call: ToolCall, result: Message) -> str:
        text = _filtered(call, kinds.get(call.name, "action"), result.text, condition)
        # A marker can outweigh what it stands for.
        return text if text == result.text else min(result.text, text, key=count_tokens)

    return rewritten(requests, lambda exchange: with_results(exchange, change))


def _filtered(call: ToolCall, kind: Kind, text: str, condition: Condition) -> str:
    command, words = command_of(call).strip(), set(words_of(call.name))
    narrows = condition.result_items or condition.result_fields or condition.kept_fields
    # A JSON file that is read may be edited next, which needs its exact text.
    if narrows and kind != "read" and (found := narrowed(call, text, condition)):
        return found
    if condition.watched_status == "last_line" and (_WATCHING.search(command) or words & {"watch", "wait"}):
        text = _last_line(text)
    is_log = (command and not _SHOWS_SOURCE.search(command)) or words & {"log", "logs", "build"}
    if condition.log_noise == "filtered" and (is_log or source_of(call).endswith(".log")):
        text = _without_noise(text)
    is_search = kind == "search" or "search" in words or _SEARCHING.match(command)
    if condition.result_items and is_search:
        separator = "\n\n" if "\n\n" in text.strip() else "\n"
        text = _first(text, condition.result_items, separator, "more results. Narrow the search to see them")
    if condition.read_lines and reads_whole_file(call, kind):
        text = _first(text, condition.read_lines, "\n", f"more lines. Ask for a range: {source_of(call)}")
    return text


def _last_line(text: str) -> str:
    lines = [line for line in _ESCAPE.sub("", text).splitlines() if line.strip()]
    kept = lines[-2:] if lines and EXIT_STATUS.match(lines[-1]) else lines[-1:]
    return "\n".join((f"[{len(lines) - len(kept)} earlier status lines left out.]", *kept))


def _without_noise(text: str) -> str:
    # A progress bar redraws its line after each carriage return.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPE.sub("", text).split("\n")]
    kept = [line for line, _ in groupby(lines) if not _NOISE.search(line[:400]) or ALARM.search(line)]
    if len(kept) == len(lines):
        return "\n".join(kept)
    return "\n".join((f"[{len(lines) - len(kept)} routine lines left out.]", *kept))


def _first(text: str, count: int, separator: str, rest: str) -> str:
    parts = text.rstrip("\n").split(separator)
    return f"{separator.join(parts[:count])}\n[{len(parts) - count} {rest}.]" if len(parts) > count else text
