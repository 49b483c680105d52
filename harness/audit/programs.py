"""The program that a shell call ran. Its arguments, environment and folder are private."""

import re
import shlex
from collections.abc import Iterator

from harness.context.kinds import command_of
from harness.sessions.model import ToolCall

OTHER = "(other)"
_SHELL_TOOL = re.compile(r"bash|shell|command|exec|terminal", re.IGNORECASE)
_SEPARATORS = "();&|\n"
_PREPARING = {"cd", "pushd", "export", "set", "unset", "source", ".", "sleep"}
_WRAPPERS = {"sudo", "env", "time", "nohup", "command", "exec", "timeout", "{", "!"}
_ASSIGNMENT = re.compile(r"\w+\+?=")
_DURATION = re.compile(r"[\d.]+[smhd]?")
_NAME = re.compile(r"[A-Za-z][\w.+-]{0,31}", re.ASCII)
_HEAD_CHARS = 1000


def program_of(call: ToolCall) -> str | None:
    """None where the call is not to a shell."""
    command = command_of(call)
    if not command or not _SHELL_TOOL.search(call.name):
        return None
    lexer = shlex.shlex(command[:_HEAD_CHARS], posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        return _first_program(iter(lexer))
    except ValueError:
        return OTHER


def _first_program(words: Iterator[str]) -> str:
    preparing, assigned = "", False
    skipping = False
    for word in words:
        is_separator = bool(word) and not word.strip(_SEPARATORS)
        # Inside a substitution or an array we cannot tell a program from a value.
        if "`" in word or "${" in word or ("(" in word and is_separator and (assigned or skipping)):
            return OTHER
        if is_separator:
            skipping = assigned = False
        elif skipping or word in _WRAPPERS or _DURATION.fullmatch(word):
            continue
        elif _ASSIGNMENT.match(word):
            assigned = True
        elif word in _PREPARING:
            preparing, skipping = word, True
        else:
            name = re.split(r"[/\\]", word)[-1]
            return name if _NAME.fullmatch(name) and "://" not in word else OTHER
    return preparing or OTHER
