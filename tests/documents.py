"""The code, commands, links and anchors of a Markdown page."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "results" / "README.md"]
INLINE = "inline"
# Wherever it stands, such as after a folder, a variable or `uvx`. `pip install nox` is no call of nox.
_COMMAND = re.compile(r"(?<![\w.-])(?:preamble-bench +[a-zA-Z-]|nox +-|pytest +\S).*")
# In a synopsis, brackets hold either arguments or words such as "the same options".
_OPTIONAL = re.compile(r"\[(?:[a-z][^\]]*|([^\]]*))\]|\.\.\.(?= |$)|…")


@dataclass(frozen=True)
class Code:
    language: str
    text: str
    line: int


def _tokens(page):
    """Inline ones too, each with its line."""
    line = 0
    for token in MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8")):
        line = token.map[0] + 1 if token.map else line
        yield from ((each, line) for each in (token, *(token.children or ())))


def code_in(page):
    for token, line in _tokens(page):
        if token.type in ("fence", "code_block", "code_inline"):
            yield Code(INLINE if token.type == "code_inline" else token.info.strip(), token.content, line)


def commands_in(text):
    """Each as its words, and the file that its output is sent to, if any."""
    for line in text.replace("\\\n", " ").splitlines():
        for part in re.split(r"&&|\|\|?|;", re.sub(r"(^|\s)#.*", "", line)):
            if found := _COMMAND.search(part):
                command, _, target = _OPTIONAL.sub(r"\1", found[0]).partition(" > ")
                yield shlex.split(command), target.strip()


def links_in(page):
    for token, _ in _tokens(page):
        if token.type in ("link_open", "image"):
            yield token.attrGet("href") or token.attrGet("src")
        elif token.type in ("html_inline", "html_block"):
            yield from re.findall(r'(?:href|src|srcset)="([^"]+)"', token.content)


def anchors_in(page):
    """As GitHub makes them from headings."""
    tokens, seen = [token for token, _ in _tokens(page)], Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1
