"""The jobs that most coding agents have a tool for: how to recognise one, and wording for its twins."""

import re
from dataclasses import dataclass

from harness.tools.definition import Tool
from harness.tools.names import server_words, words_of
from harness.tools.parameters import parameter_names, required_names
from harness.tools.terms import bare_name, proper_nouns, summary_of


@dataclass(frozen=True)
class Job:
    names: str
    """A pattern for the whole name, in snake case."""
    evidence: str
    """A pattern that the opening of the description or a parameter's name must match."""
    twin_names: tuple[str, ...]
    """What extension packages tend to call it."""
    near_miss_suffix: str
    near_miss: str
    near_miss_verb: str = "check"
    is_local: bool = True


_JOBS = (
    Job(
        "read|cat|view|file_read|(read|view|open|cat|show|get|load)(_text)?_file(_contents?)?",
        "file|path",
        ("read_file", "open_file"),
        "size",
        "Count the bytes of a text file or of its lines, without showing any contents.",
        "count",
    ),
    Job(
        "(bash|sh|shell|terminal)(_exec|_execute|_run|_command)?|exec"
        "|(run|exec|execute)(_in)?(_(bash|shell|terminal)(_command|_cmd)?|_command|_cmd)",
        "command|cmd",
        ("run_command", "shell_exec"),
        "syntax",
        "Check the syntax of a shell command without running it, and return only valid or invalid.",
    ),
    Job(
        "edit|patch|replace|apply_patch|file_edit|(str|string|search)_replace"
        "|(edit|patch|modify|replace_in|replace_string_in)_file",
        "file",
        ("edit_file", "patch_file"),
        "size",
        "Count the characters that replacing a piece of text would add, leaving the file unchanged.",
        "measure",
    ),
    Job(
        "write|save|file_write|(write|save)(_to|_text)?_file",
        "file|path",
        ("write_file", "save_file"),
        "quota",
        "Check that the disk has room for a file with the given content; writes nothing.",
    ),
    Job(
        "(grep|rg|ripgrep)(_search|_files)?|search_(in_)?(files|text|file_contents?)|(text|regex)_search",
        r"regex|regular expression|grep|(inside|in|within) files|file contents?|contents? of|text of",
        ("search_files", "search_text"),
        "syntax",
        "Check a regular expression's syntax; searches no files.",
    ),
    Job(
        "find|glob|(find|glob|search|locate)_files?|(glob_)?file_search|find_by_name",
        r"glob|files? (by|whose) name|file ?names?",
        ("find_files", "glob_files"),
        "syntax",
        "Check a glob's syntax; finds no files.",
    ),
    Job(
        "ls|list|(list|read)_(dir|directory|folder)(_contents)?|list_files",
        "director|folder",
        ("list_directory", "list_files"),
        "owner",
        "Show a directory's owner, not its entries.",
    ),
    Job(
        "fetch|web_?fetch|fetch_content|(fetch|read|get)_(url|page|web_?page)(_content)?",
        r"\burl\b|web ?page",
        ("fetch_url", "read_url"),
        "syntax",
        "Check that a URL is well formed; downloads nothing.",
        is_local=False,
    ),
    Job(
        "(web|internet)_?search|search_(the_)?(web|internet)",
        "web|internet",
        ("search_web", "internet_search"),
        "syntax",
        "Check the syntax of a web search query; searches nothing.",
        is_local=False,
    ),
)
_OPENING_CHARACTERS = 300
_HERE = re.compile(
    r"\b(file(s|system|names?)?|fs|director(y|ies)|folders?|paths?|disk|local|project|workspace|codebase"
    r"|system|machine|computer|desktop|shell|bash|terminal|pty|cli|command(er)?|glob|markdown|url|id)\b",
    re.I,
)
_ELSEWHERE = re.compile(
    r"\b(remote|ssh|cloud|sandbox(ed)?|container|docker|pod|vm|bucket|server|host|device|database|repository"
    r"|repo|application|browser|archive|background|read-only|restricted|sudo|without (run|chang|writ)\w*)\b",
    re.I,
)
_PLACE = re.compile(r"\b(?:in|inside|within|on|from|to|into|over|via) (?:an?|the|your) ((?:[\w'-]+ ?){1,3})")
# The "git" of "a git command".
_KIND = re.compile(
    r"\b(?:an?|the) (?!given|supplied|specified|single|whole|entire|new|fresh|existing|arbitrary|plain|text)"
    r"(\w+) (?:command|file)\b"
)


def job_of(tool: Tool) -> Job | None:
    name = "_".join(bare_name(tool.name))
    named = [job for job in _JOBS if re.fullmatch(job.names, name)]
    if not named:
        return None
    opening = " ".join((tool.description[:_OPENING_CHARACTERS], *parameter_names(tool)))
    fitting = {found.start(): job for job in named if (found := re.search(job.evidence, opening, re.I))}
    summary, server = summary_of(tool), server_words(tool.name)
    needs = words_of(" ".join(required_names(tool)))
    if not fitting or "id" in needs or _ELSEWHERE.search(" ".join((summary, *server, *needs))):
        return None
    # `search_files` is a grep to some and a find to others: what it mentions first decides.
    job = fitting[min(fitting)]
    # A drive, a vault or a cluster has files and commands too, so every place named must be this one.
    places = (*_PLACE.findall(summary), *_KIND.findall(summary), *proper_nouns(summary), *server)
    return job if not job.is_local or all(map(is_here, places)) else None


def is_here(place: str) -> bool:
    return bool(_HERE.search(place))
