"""Offers only some of the tools with each request: by intent, by phase, or by similarity."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from harness.context.condition import Condition
from harness.context.exchanges import last_reply_at, request_text
from harness.context.helpers import Similarity
from harness.context.kinds import Kind, has_failed, kind_of
from harness.context.offering import without_tools
from harness.sessions.model import History, Preamble, Request
from harness.tools.definition import Tool
from harness.tools.names import server_words, words_of
from harness.tools.terms import bare_name, summary_of, terms_in

_ALWAYS: set[Kind] = {"read", "shell"}
_INTENTS: dict[Kind, re.Pattern[str]] = {
    "change": re.compile(
        r"\b(fix|add|chang|edit|writ|creat|updat|implement|refactor|renam|remov|delet|replac|clean|mak|put"
        r"|mov|cover|build|convert|correct|improv)",
        re.I,
    ),
    "search": re.compile(r"\b(find|search|where|which|list|locat|look|grep|review|explor|investigat)", re.I),
    "web": re.compile(r"https?://|\b(web|online|internet|url|look up|research|documentation|latest)", re.I),
}
_PHASES: dict[str, set[Kind]] = {
    "plan": {"search", "web", "lookup", *_ALWAYS},
    "execute": {"search", "change", "action", *_ALWAYS},
    "reflect": {"search", *_ALWAYS},
}
_COMMON_VERBS = {"get", "list", "search", "create", "update", "delete", "run", "add", "set", "save"}
_QUERY_CHARS = 300


def with_tools_loaded(
    requests: Sequence[Request], condition: Condition, similarity: Similarity
) -> Iterator[Request]:
    """`requests` are one conversation."""
    offering = cache(_offering)
    wanted_for = cache(_wanted)
    loaded: dict[str, int] = {}  # Each lazy tool to the request that first offered it.
    turn: History = ()
    asked = ""
    for number, request in enumerate(requests):
        # From `added`, so that what was compacted away is still known.
        new, tools = request.added or request.messages, request.preamble.tools
        turn += new
        called = set(_called(turn))
        if any(message.role == "user" for message in new):
            asked = request_text(new)
            turn = turn[max(at for at, message in enumerate(turn) if message.role == "user") + 1 :]
        if condition.tool_loading == "lazy":
            loaded = dict.fromkeys(called | wanted_for(request.preamble, asked), number) | loaded
            names = set(loaded)
        elif condition.tool_loading == "phase":
            kinds = _PHASES[_phase(asked, turn, tools)]
            names = {tool.name for tool in tools if kind_of(tool) in kinds}.union(_called(turn))
        else:
            names = _nearest(tools, asked, turn, condition.top_k_tools, similarity)
        # A lazily loaded tool goes last, so that those before it stay cached.
        offered = sorted((tool for tool in tools if tool.name in names), key=lambda t: loaded.get(t.name, 0))
        yield replace(request, preamble=offering(request.preamble, tuple(offered)))
        turn += (request.reply,) if request.reply else ()


def _offering(preamble: Preamble, tools: tuple[Tool, ...]) -> Preamble:
    fewer = without_tools(preamble, {tool.name for tool in preamble.tools} - {tool.name for tool in tools})
    return fewer if fewer.tools == tools else replace(fewer, tools=tools)


def _called(history: History) -> Iterator[str]:
    return (call.name for message in history for call in message.calls)


def _subject(tool: Tool) -> set[str]:
    return set(terms_in(" ".join((*server_words(tool.name), *bare_name(tool.name))))) - _COMMON_VERBS


def _wanted(preamble: Preamble, asked: str) -> set[str]:
    kinds = _ALWAYS.union(kind for kind, words in _INTENTS.items() if words.search(asked))
    terms, names, served = set(terms_in(asked)), set[str](), set[Kind]()
    for tool in preamble.tools:
        kind = kind_of(tool)
        if kind in ("lookup", "action"):
            is_wanted = not terms.isdisjoint(_subject(tool))
        else:
            # A package's twin of a built-in tool waits until it is called.
            is_wanted = kind in kinds and (tool.category == "builtin_tools" or kind not in served)
            served.update([kind] if tool.category == "builtin_tools" and kind != "web" else ())
        if is_wanted or tool.name in asked:
            names.add(tool.name)
    return names


def _phase(asked: str, turn: History, tools: Sequence[Tool]) -> str:
    """`turn` is what followed the user's request."""
    if (last := last_reply_at(turn)) < 0:
        # A direct order needs no plan.
        opening = " ".join(asked.split()[:2])
        acting = (_subject(tool) for tool in tools if kind_of(tool) == "action")
        is_order = _INTENTS["change"].search(opening) or set(terms_in(opening)) & set().union(*acting)
        return "execute" if is_order else "plan"
    kinds = {tool.name: kind_of(tool) for tool in tools}
    changed = any(kinds.get(name) == "change" for name in _called(turn))
    checked = all(kinds.get(call.name) == "shell" for call in turn[last].calls)
    return "reflect" if changed and checked and not any(map(has_failed, turn[last + 1 :])) else "execute"


def _nearest(
    tools: Sequence[Tool], asked: str, turn: History, count: int, similarity: Similarity
) -> set[str]:
    if len(tools) <= count:
        return {tool.name for tool in tools}
    latest = turn[max(0, last_reply_at(turn)) :][:1]
    query = "\n".join((asked[:_QUERY_CHARS], *(message.text[:_QUERY_CHARS] for message in latest))).strip()
    scores = similarity.scores(query, [f"{' '.join(words_of(t.name))}: {summary_of(t)}" for t in tools])
    in_use = set(_called(latest))
    ranked = sorted(zip(tools, scores, strict=True), key=lambda pair: (pair[0].name not in in_use, -pair[1]))
    return {tool.name for tool, _ in ranked[:count]}
