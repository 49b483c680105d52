"""Blocks as one HTML file that runs nothing and fetches nothing."""

import hashlib
import html
from base64 import b64encode
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from harness.report.document.blocks import (
    Block,
    Bullets,
    Code,
    Folded,
    Heading,
    Image,
    Link,
    Paragraph,
    Table,
)
from harness.units import printable

_CONTENTS_FROM_SECTIONS = 4
# An SVG grows with its points and a PNG does not.
_MAX_SVG_BYTES = 400_000
# Longer cells are prose or lists, which wrap. Shorter ones are numbers, which must not.
_MAX_NUMBER_CHARS = 32

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="generator" content="preamble-bench">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<main>
{body}
</main>
<footer>Made with preamble-bench.</footer>
</body>
</html>
"""


def to_html(blocks: Sequence[Block], folder: Path) -> str:
    """Images are read from `folder` and embedded."""
    style = (files(__package__) / "page.css").read_text(encoding="utf-8")
    style_hash = b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; img-src data:; style-src 'sha256-{style_hash}'; "
        "base-uri 'none'; form-action 'none'"
    )
    title = next((block.text for block in blocks if isinstance(block, Heading)), "preamble-bench")
    return _PAGE.format(policy=policy, title=_escape(title), style=style, body=_body(blocks, folder))


def _escape(text: str) -> str:
    return html.escape(printable(text))


def _breakable(name: str) -> str:
    return _escape(name).replace("_", "_<wbr>").replace("/", "/<wbr>")


def _body(blocks: Sequence[Block], folder: Path) -> str:
    sections = [
        (start, block.text)
        for start, block in enumerate(blocks)
        if isinstance(block, Heading) and block.level == 2
    ]
    ends = [start for start, _ in sections] + [len(blocks)]
    parts = [_many(blocks[: ends[0]], folder)]
    if len(sections) >= _CONTENTS_FROM_SECTIONS:
        links = (f'<a href="#section-{n}">{_escape(text)}</a>' for n, (_, text) in enumerate(sections, 1))
        parts.append(f'<nav aria-label="Contents">{_list(links)}</nav>')
    for number, (start, _) in enumerate(sections, start=1):
        inside = _many(blocks[start : ends[number]], folder)
        parts.append(f'<section id="section-{number}">\n{inside}\n</section>')
    return "\n".join(parts)


def _many(blocks: Iterable[Block], folder: Path) -> str:
    parts: list[str] = []
    for are_links, group in groupby(blocks, lambda block: isinstance(block, Link)):
        shown = [_one(block, folder) for block in group]
        parts += [f'<div class="files">{_list(shown)}</div>'] if are_links else shown
    return "\n".join(filter(None, parts))


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"


def _link(text: str, path: str) -> str:
    # Quoting the colon too keeps a path from being read as a scheme.
    return f'<a href="{quote(path.lstrip("/"))}">{_escape(text)}</a>'


def _one(block: Block, folder: Path) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{_escape(text)}</h{level}>"
        case Paragraph(text):
            return text and f"<p>{_escape(text)}</p>"
        case Bullets(items):
            return _list(map(_escape, items)) if items else ""
        case Code():
            return f"<pre><code>{html.escape(block.shown)}</code></pre>"
        case Link(text, path):
            return _link(text, path)
        case Image():
            return _figure(block, folder)
        case Table():
            return _table(block)
        case Folded(title, blocks):
            inside = _many(blocks, folder)
            return inside and f"<details>\n<summary>{_escape(title)}</summary>\n{inside}\n</details>"


def _figure(image: Image, folder: Path) -> str:
    kind, content = "svg+xml", (folder / image.svg_path).read_bytes()
    if len(content) > _MAX_SVG_BYTES:
        kind, content = "png", (folder / image.path).read_bytes()
    source = f"data:image/{kind};base64,{b64encode(content).decode()}"
    return (
        f'<figure class="plot"><div class="scroll" tabindex="0">'
        f'<img alt="{_escape(image.description)}" src="{source}"></div>\n'
        '<figcaption><label><input type="checkbox"> Enlarge</label> '
        f"{_link('PNG', image.path)} {_link('SVG', image.svg_path)}</figcaption></figure>"
    )


def _table(table: Table) -> str:
    columns = [(header, cells, "key") for header, cells in table.keys.items()]
    for header, cells in table.values.items():
        is_prose = any(len(cell) > _MAX_NUMBER_CHARS for cell in cells)
        columns.append((header, cells, "prose" if is_prose else "number"))
    head = "".join(f'<th scope="col" class="{kind}">{_breakable(header)}</th>' for header, _, kind in columns)
    by_column = [[_cell(cell, kind) for cell in cells] for _, cells, kind in columns]
    rows = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*by_column, strict=True))
    caption = table.title and f"<figcaption>{_escape(table.title)}</figcaption>"
    return (
        f'<figure class="table">{caption}<div class="scroll" tabindex="0"><table>\n'
        f"<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}\n</tbody></table></div></figure>"
    )


def _cell(text: str, kind: str) -> str:
    if kind == "number":
        return f"<td>{_escape(text)}</td>"
    # A table cell ignores max-width, so what is inside it sets the width.
    inside = f"<div>{_breakable(text)}</div>"
    return (
        f'<th scope="row" class="key">{inside}</th>' if kind == "key" else f'<td class="prose">{inside}</td>'
    )
