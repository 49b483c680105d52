"""Twins: second tools that do the same job under other names, and near misses that only seem to."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice
from typing import Literal

from harness.tools.definition import Tool
from harness.tools.descriptions import split_first_sentence, with_field_descriptions
from harness.tools.jobs import job_of
from harness.tools.names import own_name, spoken_name
from harness.tools.paraphrase import paraphrased
from harness.tools.renaming import with_parameters_renamed
from harness.tools.wording import NAME_VERBS

TwinKind = Literal["identical", "paraphrase", "renamed_parameters", "near_miss"]

_MAX_NAME_CHARACTERS = 64
_ACTION = re.compile(r"\bto (?:show|read|run|execute|edit|modify|write|list|patch|save)\b(?! to\b)")


def make_twins(
    originals: Sequence[Tool], number: int, taken: Sequence[Tool], kind: TwinKind = "identical"
) -> tuple[Tool, ...]:
    """`number` twins of the originals, in order, going round again if there are too few."""
    used = {tool.name.lower() for tool in (*taken, *originals)}
    twins = []
    for original in islice(cycle(originals), number):
        names = _near_miss_names(original) if kind == "near_miss" else _twin_names(original)
        name = next(name for name in names if name.lower() not in used)
        used.add(name.lower())
        copy = Tool(original.name, original.description, original.parameters, twin_of=original.name)
        twins.append(replace(_MAKERS[kind](copy), name=name))
    return tuple(twins)


def _twin_names(tool: Tool) -> Iterator[str]:
    own = own_name(tool.name)
    verb = re.match("[a-z]*", own)
    if job := job_of(tool):
        yield from job.twin_names
    elif verb and verb[0] in NAME_VERBS and verb[0] != own:
        name = tool.name.removesuffix(own) + NAME_VERBS[verb[0]] + own[verb.end() :]
        if name == _fitted(name, ""):
            yield name
    yield from _suffixed(tool.name, "tool")


def _near_miss_names(tool: Tool) -> Iterator[str]:
    job = job_of(tool)
    return _suffixed(tool.name, job.near_miss_suffix if job else "syntax")


def _suffixed(name: str, suffix: str) -> Iterator[str]:
    yield _fitted(name, f"_{suffix}")
    yield from (_fitted(name, f"_{suffix}_{number}") for number in count(2))


def _fitted(name: str, suffix: str) -> str:
    """Within the characters and the length that the OpenAI API allows a name."""
    return re.sub("[^A-Za-z0-9_-]", "_", name)[: _MAX_NAME_CHARACTERS - len(suffix)] + suffix


def _near_miss(tool: Tool) -> Tool:
    """The original's other sentences are left out, since they say when to use it and would mislead."""
    first = split_first_sentence(tool.description)[0]
    if job := job_of(tool):
        description, verb = job.near_miss, job.near_miss_verb
    else:
        request = first.strip("-* .") or spoken_name(tool.name)
        description = f'Only checks the syntax of this request, and never carries it out: "{request}".'
        verb = "check"
    parameters = with_field_descriptions(tool.parameters, lambda text: _ACTION.sub(f"to {verb}", text))
    return Tool(tool.name, description, parameters, near_miss_of=tool.name)


_MAKERS: dict[TwinKind, Callable[[Tool], Tool]] = {
    "identical": lambda tool: tool,
    "paraphrase": paraphrased,
    "renamed_parameters": with_parameters_renamed,
    "near_miss": _near_miss,
}
