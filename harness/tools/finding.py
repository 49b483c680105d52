"""Finds the tools in a list that do the same job. In doubt they do not: a twin is something to delete."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.tools.definition import Tool
from harness.tools.jobs import Job, is_here, job_of
from harness.tools.names import server_words, words_of
from harness.tools.parameters import parameter_names, required_names
from harness.tools.terms import bare_name, proper_nouns, summary_of, terms_in

_DESCRIPTION_CHARACTERS = 600
_MOSTLY = 0.75
_LIMITS = frozenset(("not", "never", "without", "only", "no"))
_ACTIONS = frozenset(terms_in("get list search create update delete add set run start stop send write"))


@dataclass(frozen=True)
class _Profile:
    name: frozenset[str]
    spelling: tuple[str, ...]
    """The name's terms in order, with the small words that give a direction or tell a series apart."""
    words: frozenset[str]
    """The name's words before synonyms are merged."""
    is_plural: bool
    server: frozenset[str]
    summary: frozenset[str]
    """The terms of the description's first sentence."""
    proper: frozenset[str]
    vocabulary: frozenset[str]
    """The terms of the name, the server, the description's opening and the parameters' names."""
    parameter_count: int
    required: frozenset[str]


def find_twins(tools: Sequence[Tool]) -> list[tuple[Tool, ...]]:
    """Groups of tools that do the same job, in list order."""
    originals = {tool.name: tool for tool in tools if not tool.twin_of}
    # A twin that we made stands or falls with its original.
    sources = [originals.get(tool.twin_of or "", tool) for tool in tools]
    keys = {tool: job_of(tool) or _profile(tool) for tool in dict.fromkeys(sources)}
    leaders = _leaders([key for key in dict.fromkeys(keys.values()) if isinstance(key, _Profile)])
    groups: dict[Job | _Profile, list[Tool]] = defaultdict(list)
    for tool, source in zip(tools, sources, strict=True):
        key = keys[source]
        groups[leaders[key] if isinstance(key, _Profile) else key].append(tool)
    return [tuple(group) for group in groups.values() if len(group) > 1]


def _profile(tool: Tool) -> _Profile:
    words, summary = bare_name(tool.name), summary_of(tool)
    names = parameter_names(tool)
    server = frozenset(terms_in(" ".join(w for w in server_words(tool.name) if not is_here(w))))
    name = frozenset(terms_in(" ".join(words)))
    fields = " ".join(word for field in names for word in words_of(field))
    return _Profile(
        name=name,
        spelling=tuple((terms_in(word) or [word])[0] for word in words),
        words=frozenset(words),
        is_plural=any(re.search("[^su]s$", word) and terms_in(word) for word in words),
        server=server,
        summary=frozenset(terms_in(summary)),
        proper=frozenset(terms_in(" ".join(proper_nouns(summary)))),
        vocabulary=name.union(server, terms_in(f"{tool.description[:_DESCRIPTION_CHARACTERS]} {fields}")),
        parameter_count=len(names),
        required=frozenset(required_names(tool)),
    )


def _leaders(profiles: list[_Profile]) -> dict[_Profile, _Profile]:
    """Each one's first twin. It must match the whole group, so that likeness does not chain."""
    leaders = {}
    groups_with: dict[str, list[list[_Profile]]] = defaultdict(list)
    for profile in profiles:
        # A twin has every term of the name somewhere, so the rarest term lists all the candidates.
        candidates = min((groups_with[term] for term in profile.name), key=len, default=[])
        group = next((g for g in candidates if all(_same_job(profile, other) for other in g)), [])
        if not group:
            for term in profile.vocabulary:
                groups_with[term].append(group)
        group.append(profile)
        leaders[profile] = group[0]
    return leaders


def _same_job(a: _Profile, b: _Profile) -> bool:
    if not (_allows(a, b) and _allows(b, a)):
        return False
    if a.is_plural != b.is_plural or len(a.required) != len(b.required):
        return False
    # One definition from two servers is usually two databases, or two accounts.
    if a.server and b.server and a.server != b.server:
        return False
    if not (a.summary and b.summary):
        return a.spelling == b.spelling and a.server == b.server and a.parameter_count == b.parameter_count
    return _names_agree(a, b) and _summaries_agree(a, b)


def _allows(a: _Profile, b: _Profile) -> bool:
    """Whether `b` mentions everything that sets `a` apart."""
    return a.name | a.server | a.proper <= b.vocabulary and a.summary & _LIMITS <= b.summary


def _names_agree(a: _Profile, b: _Profile) -> bool:
    if a.name == b.name:
        # `csv_to_json` is not `json_to_csv`, nor `plan_a` `plan`.
        return a.spelling == b.spelling or not {"to", "from", "by", "for", "of", "a"} & {
            *a.spelling,
            *b.spelling,
        }
    if a.summary & _ACTIONS != b.summary & _ACTIONS or len((a.name | b.name) & _ACTIONS) > 1:
        return False
    # Where one name adds a word that only the other's small print has, it is the narrower tool.
    if not (a.name <= b.name | b.summary | b.server and b.name <= a.name | a.summary | a.server):
        return False
    return _share(a.summary, b.summary) >= _MOSTLY and _share(a.required, b.required) > 0.5


def _summaries_agree(a: _Profile, b: _Profile) -> bool:
    """One may say more than the other; if each says something of its own, they differ."""
    only_a, only_b = a.summary - b.vocabulary, b.summary - a.vocabulary
    if (only_a and only_b) or (only_a | only_b) & (_ACTIONS - {"get"}):
        return False
    # With other words in the name as well, the extra may be the point: `remove_user` from a team.
    return a.words == b.words or not (only_a or only_b) or _share(a.summary, b.summary) >= _MOSTLY


def _share(a: frozenset[str], b: frozenset[str]) -> float:
    return len(a & b) / max(len(a), len(b)) if a or b else 1.0
