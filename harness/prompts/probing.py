"""Finds out, with sentinels, what a template keeps, and replaces one that would empty the prompt."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import jinja2

from harness.errors import UserError
from harness.models.model import Model
from harness.prompts.template import Template, TemplateRefusal, compile_template
from harness.sessions.model import History, Message, Preamble, Section, ToolCall
from harness.tools.definition import Tool

TOOL_FORMAT = Path(__file__).with_name("tool_format.jinja")
_MAX_TEMPLATE_BYTES = 2**20

SENTINEL = "zqsentinel"
_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
TOOL = Tool("look_up", f"{SENTINEL}tool", _SCHEMA)
PREAMBLE = Preamble((Section("system", "system_prompt", f"{SENTINEL}system"),), (TOOL,))
USER, LATER_USER = Message("user", f"{SENTINEL}user"), Message("user", f"{SENTINEL}later")
REPLY = Message("assistant", f"{SENTINEL}reply")
_CALLS = tuple(ToolCall(f"call0000{n}", TOOL.name, {"key": f"{SENTINEL}call{n}"}) for n in (1, 2))
_RESULTS = tuple(Message("tool", f"{SENTINEL}result{n}", call_id=f"call0000{n}") for n in (1, 2))
CALL, RESULT = Message("assistant", "", calls=_CALLS[:1]), _RESULTS[0]


@dataclass(frozen=True)
class ChosenTemplate:
    template: Template
    source: Literal["model", "file", "builtin"]
    note: str | None = None
    """Why the built-in format stands in."""
    variables: dict[str, Any] = field(default_factory=dict)


def choose_template(
    model: Model, path: Path | None = None, variables: Mapping[str, Any] | None = None, thinks: bool = True
) -> ChosenTemplate:
    """The model's template or the file's, unless it drops part of an agent's conversation.

    `thinks` says whether the sessions hold any reasoning.
    """
    variables = dict(variables or {})
    origin = f"the chat template in {path.name}" if path else "the model's chat template"
    source = _read(path) if path else model.chat_template
    builtin = compile_template(TOOL_FORMAT.read_text(encoding="utf-8"))
    if not source:
        return ChosenTemplate(
            Template(builtin, variables), "builtin", "the model has no chat template", variables
        )
    try:
        own = Template(
            compile_template(source), {"bos_token": model.bos_token, "eos_token": model.eos_token} | variables
        )
    except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
        raise UserError(f"Cannot read {origin}: {error}. Give a working one with --chat-template.") from error
    if not _keeps(own, (USER,), "user", preamble=Preamble((), ())):
        raise UserError(
            f"A plain user message does not get through {origin}. Give another with --chat-template."
        )
    # A prompt that ends inside a think block cannot be followed by a reply that has none: the next
    # prompt would depart from the cache, and every reply would be charged as read again.
    if not thinks and opens_thinking(own.render(Preamble((), ()), (USER,))):
        variables = {"enable_thinking": False} | variables
        own = replace(own, variables=own.variables | variables)
    needs = {
        "system text": _keeps(own, (USER,), "system"),
        "tools": _keeps(own, (USER,), "tool"),
        "calls": _keeps(own, (USER, CALL, RESULT), "call1"),
        "results": _keeps(own, (USER, CALL, RESULT), "result1"),
    }
    if dropped := [part for part, kept in needs.items() if not kept]:
        note = f"{origin} drops {', '.join(dropped)}"
        return ChosenTemplate(Template(builtin, variables | separators(own)), "builtin", note, variables)
    return ChosenTemplate(_with_habits(own), "file" if path else "model", None, variables)


def opens_thinking(prompt: str) -> bool:
    return prompt.rstrip().endswith("<think>")


def separators(template: Template) -> dict[str, str]:
    """The text that the template puts around plain turns; empty if it does not keep them in order."""
    plain = replace(PREAMBLE, tools=())
    try:
        talk = template.render(plain, (USER, REPLY, LATER_USER))
        ended = template.render(plain, (USER, REPLY), open_reply=False)
    except TemplateRefusal:
        return {}
    found = re.fullmatch(
        f"(.*){SENTINEL}system(.*){USER.text}(.*){REPLY.text}(.*){LATER_USER.text}(.*)", talk, re.S
    )
    if not found:
        return {}
    names = ("before_system", "system_to_user", "user_to_assistant", "assistant_to_user", "before_reply")
    return dict(zip(names, found.groups(), strict=True), after_reply=ended.rpartition(REPLY.text)[2])


def _with_habits(template: Template) -> Template:
    long_id = "call_" + "0" * 24
    long_call = Message("assistant", "", calls=(replace(_CALLS[0], id=long_id),))
    parallel = (USER, Message("assistant", "", calls=_CALLS), *_RESULTS)
    return replace(
        template,
        nine_character_ids=not _keeps(template, (USER, long_call, replace(RESULT, call_id=long_id)), "call1"),
        one_call_per_message=not _keeps(template, parallel, "call2"),
        text_joins_reasoning=not _keeps(
            template, (USER, replace(CALL, text="a", reasoning="b"), RESULT), "call1"
        ),
        notices_as_user=not _keeps(
            template, (USER, REPLY, Message("system", f"{SENTINEL}notice"), USER), "notice"
        ),
        strict_alternation=not _keeps(template, (USER, LATER_USER), "later"),
    )


def _keeps(template: Template, messages: History, word: str, preamble: Preamble = PREAMBLE) -> bool:
    try:
        return SENTINEL + word in template.render(preamble, messages)
    except TemplateRefusal:
        return False


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_TEMPLATE_BYTES:
            raise UserError(f"{path} is over 1 MiB, too large for a chat template. Give a Jinja file.")
        source = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot read the chat template {path}: {error}. Give a UTF-8 Jinja file.") from error
    if not source.strip():
        raise UserError(f"The chat template {path} is empty. Give a Jinja file.")
    return source
