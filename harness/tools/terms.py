"""The words that say what a tool does, in a form that can be compared."""

import re
from functools import lru_cache

from harness.tools.definition import Tool
from harness.tools.descriptions import split_first_sentence
from harness.tools.names import own_name, words_of
from harness.tools.wording import LEAD_IN

_SUMMARY_CHARACTERS = 400
_FILLER = re.compile(
    "an?|the|this|that|these|its?|them|their|your?|of|to|in|on|at|for|from|with|by|as|into|about|and|or"
    "|is|are|be|will|can|s|use|using|tool|given|specific|specified|supplied|provided|particular|single|one"
    "|existing|new|fresh|optional|optionally|details?|detailed|information|info|purpose"
)
# The first word of each stands for the rest.
_SYNONYMS = (
    "get fetch retrieve read load show display view obtain return",
    "create make",
    "delete remove",
    "update modify edit revise change alter",
    "list enumerate",
    "search find locate",
    "run execute exec",
    "start begin launch",
    "stop halt",
    "save store",
    "send dispatch",
    "navigate goto",
    "directory dir folder",
    "repository repo",
    "organization organisation org",
    "github gh",
    "email mail",
    "database db",
)
_SAME_AS = {word: words.split()[0] for words in _SYNONYMS for word in words.split()}


def summary_of(tool: Tool) -> str:
    first, _ = split_first_sentence(tool.description[:_SUMMARY_CHARACTERS].removeprefix(LEAD_IN))
    return first.lstrip("-* ")


def bare_name(name: str) -> list[str]:
    """The words of a name, less its server and a closing `tool`, which tell nothing about the job."""
    return words_of(re.sub(r"_tool(_\d+)?$", "", own_name(name)))


def proper_nouns(sentence: str) -> list[str]:
    """Capitalised words after the first: products and formats, such as GitLab or CSV."""
    return re.findall(r"(?<=[ (])[A-Z]\w+", sentence)


def terms_in(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"pull[ _]request", "pr", text.lower()))
    return [term for word in words if (term := _term(word))]


@lru_cache(maxsize=2**14)
def _term(word: str) -> str | None:
    if _FILLER.fullmatch(word):
        return None
    singular = re.sub(r"(?<=\w\w)(?<![su])s$", "", re.sub("ies$", "y", re.sub("(?<=ch|sh|ss)es$", "", word)))
    return _SAME_AS.get(singular, singular)
