"""An audit with only the names that are fit to publish. The terminal shows the others."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import count
from typing import TypeVar

from harness.audit.at_rest import Part
from harness.audit.breaks import Break
from harness.audit.cache import CacheUse
from harness.audit.comparison import Comparison, Pair
from harness.audit.cuts import Cut
from harness.audit.findings import Audit
from harness.audit.programs import OTHER
from harness.audit.results import Group, Result, Results
from harness.audit.tools import ToolCost
from harness.privacy import public_model_name, public_text
from harness.prompts.spans import MESSAGE_CATEGORIES, TEMPLATE
from harness.sessions.agents import OWN_TOOL_NAMES
from harness.sessions.sections import section

_NOTE = (
    "Sessions, extensions' sections and tools that nothing defines are numbered here, and only well-known "
    "commands are named. The terminal report has their names."
)
# Any other first word of a command may be the name of a private script, or no program at all.
_COMMON_PROGRAMS = (
    "awk bash brew bun bundle cargo cat cd chmod clang cmake cp curl cut date deno diff docker dotnet du "
    "echo eslint fd file find gcc gh git go gradle grep head java jest jq just kubectl ls make mkdir mv mvn "
    "mypy nl node nox npm npx perl pip pip3 pnpm poetry printf ps pwd pytest python python3 rg rm ruby ruff "
    "rustc sed sh sleep sort sqlite3 ssh stat swift tail tar touch tox tr tree tsc uv uvx vitest wc wget "
    "which xargs xcodebuild yarn zsh"
)
_OUR_SECTIONS = {TEMPLATE[1], "history", *MESSAGE_CATEGORIES.values()}
_Named = TypeVar("_Named", Part, Pair)
_OF_TOOL = "tools: "


def public_audit(found: Audit) -> Audit:
    names = _Names(found)
    at_rest, replies, model = found.preamble, found.replies, found.model
    return replace(
        found,
        model=replace(
            model,
            name=public_model_name(model.name),
            template_note=model.template_note and public_text(model.template_note),
        ),
        sessions=[replace(session, name=names.session(session.name)) for session in found.sessions],
        preamble=replace(
            at_rest,
            session=names.session(at_rest.session),
            sections=_renamed(at_rest.sections, names.section),
            tools=_renamed(at_rest.tools, names.tool),
        ),
        tools=[_tool(tool, names) for tool in found.tools],
        tool_calls={names.tool(name): calls for name, calls in found.tool_calls.items()},
        duplicates=[list(map(names.tool, twins)) for twins in found.duplicates],
        given_tools=[replace(tool, name=names.tool(tool.name)) for tool in found.given_tools],
        against=found.against and _comparison(found.against, names),
        replies=replies and replace(replies, longest_session=names.session(replies.longest_session)),
        results=_results(found.results, names),
        cache=_cache(found.cache, names),
        cuts=[_cut(cut, names) for cut in found.cuts],
        notes=[*found.notes, _NOTE],
    )


def _numbering(kind: str) -> Callable[[str], str]:
    numbers = count(1)
    return cache(lambda _: f"{kind}-{next(numbers)}")


class _Names:
    """Two things never get one name, so their figures stay apart."""

    def __init__(self, found: Audit) -> None:
        self.session = _numbering("session")
        self._extension, self._tool = _numbering("extension"), _numbering("tool")
        compared = found.against.tools if found.against else []
        self._defined = {tool.name for tools in (found.tools, found.given_tools, compared) for tool in tools}
        self._defined |= OWN_TOOL_NAMES

    def section(self, name: str) -> str:
        if name.startswith(_OF_TOOL):
            return _OF_TOOL + self.tool(name.removeprefix(_OF_TOOL))
        is_known = name in _OUR_SECTIONS or section(name, "").category != "extensions"
        return name if is_known else self._extension(name)

    def tool(self, name: str) -> str:
        # A call to a tool that nothing defined is named by whatever the model wrote.
        return name if name in self._defined and public_text(name) == name else self._tool(name)


def _renamed(items: Iterable[_Named], rename: Callable[[str], str]) -> list[_Named]:
    return [replace(item, name=rename(item.name)) for item in items]


def _tool(tool: ToolCost, names: _Names) -> ToolCost:
    fields = {name: tokens for name, tokens in tool.largest_fields.items() if public_text(name) == name}
    return replace(tool, name=names.tool(tool.name), largest_fields=fields)


def _comparison(against: Comparison, names: _Names) -> Comparison:
    sections, tools = _renamed(against.sections, names.section), _renamed(against.tools, names.tool)
    return replace(against, session="from --against", sections=sections, tools=tools)


def _cut(cut: Cut, names: _Names) -> Cut:
    gone = cut.variant.get("without_tools")
    return replace(cut, variant={"without_tools": list(map(names.tool, gone))}) if gone else cut


def _cache(use: CacheUse, names: _Names) -> CacheUse:
    def public(found: Break) -> Break:
        return replace(found, session=names.session(found.session), section=names.section(found.section))

    causes = [replace(c, section=names.section(c.section), worst=public(c.worst)) for c in use.causes]
    return replace(use, causes=causes, breaks=list(map(public, use.breaks)))


def _program(name: str) -> str:
    return name if name in _COMMON_PROGRAMS.split() else OTHER


def _results(results: Results, names: _Names) -> Results:
    def public(result: Result) -> Result:
        program = result.program and _program(result.program)
        return Result(
            names.session(result.session), result.request, names.tool(result.tool), program, result.tokens
        )

    def joined(*groups: Group) -> Group:
        largest = max((g.largest for g in groups if g.largest), key=lambda r: r.tokens, default=None)
        return Group(
            sum(g.results for g in groups), sum(g.tokens for g in groups), largest and public(largest)
        )

    alike: dict[str, list[Group]] = {}
    for program, group in results.by_program.items():
        alike.setdefault(_program(program), []).append(group)
    by_program = {program: joined(*groups) for program, groups in alike.items()}
    return replace(
        results,
        by_tool={names.tool(name): joined(group) for name, group in results.by_tool.items()},
        by_program=dict(sorted(by_program.items(), key=lambda item: -item[1].tokens)),
        largest=list(map(public, results.largest)),
        repeated=joined(results.repeated),
        retries=joined(results.retries),
        unbounded_reads=joined(results.unbounded_reads),
    )
