"""Masks what a name must not publish. Transcript text is never collected, so it needs no mask."""

import getpass
import re
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

_START, _END = r"(?<![^\W_])", r"(?![^\W_])"  # unlike \b, these part words at an underscore
_REST = r"[^\s'\":]*"
_KEY = re.compile(
    rf"{_START}(?:(?:[spr]k|gsk|xai|glpat|xox[a-z]|gh[pousr]|github_pat|hf|npm)[-_]"
    r"(?=[\w-]{0,200}?[^\W_]{16})[\w-]+"
    r"|(?:AKIA|ASIA|AIza)[\w-]{16,}|eyJ[\w-]{8,500}\.[\w.-]+"
    r"|(?=[a-zA-Z]*\d)(?=[a-z\d]*[A-Z])(?=[A-Z\d]*[a-z])[a-zA-Z\d]{32,})"
    rf"|(?<=://)[^\s/]{{1,300}}(?=@)|(?<=Bearer )\S{{8,}}"
)
# The second form is how pi and Claude Code turn a project's path into a folder's name.
_ANY_HOME = (
    rf"(?:(?:[A-Z]:)?[/\\]Users[/\\]|{_START}(?:/home|~)/){_REST}",
    rf"(?:--|{_START}-)(?:Users|home)-{_REST}",
)
_SHORTEST_NAME = 3
# Numbers, accounts and machines that identify nobody, and words that tools and models are named with.
_COMMON = re.compile(
    r"\d+|root|admin|users?|guest|dev|developer|test|demo|runner|build|app|agent|work|home|host|key|main|default"
    "|ubuntu|debian|fedora|linux|docker|vagrant|vscode|node|localhost|local|server|desktop|laptop|box|lab"
    "|mac|macbook|imac|mini|studio|air|pro|max|ultra|apple|cpu|gpu|llm|mlx|gguf|models?|base|chat|code|coder"
    "|o?llama|qwen|gemma|mistral|phi|claude|codex|bench|git|web|data|read|write|edit|bash"
)


def public_text(text: str) -> str:
    """With KEY, HOME, HOST and USER in place of keys, home paths and this machine's own names."""
    for pattern, mask in _masks():
        text = pattern.sub(mask, text)
    return text


def is_hub_name(model_name: str) -> bool:
    """A local model's name is only the last part of its path."""
    return "/" in model_name.partition(":")[0]


def public_model_name(name: str) -> str:
    return name if is_hub_name(name) else public_text(name)


@cache
def _masks() -> list[tuple[re.Pattern[str], str]]:
    homes, users, host = list(_ANY_HOME), [], socket.gethostname()
    with suppress(KeyError, OSError, RuntimeError):  # A container's user may have no account.
        users.append(getpass.getuser())
        if parts := Path.home().parts[1:]:
            # A home of one part, such as /root, is an ordinary word unless it is written as a path.
            opening = "/" if len(parts) == 1 else "[-/]{0,2}"
            homes.insert(0, f"{_START}{opening}{'[-_/]'.join(map(re.escape, parts))}{_END}{_REST}")
    masks = [(_KEY, "KEY"), (re.compile("|".join(homes)), "HOME")]
    for mask, names in (("HOST", [host, host.partition(".")[0]]), ("USER", users)):
        if own := [n for n in names if len(n) >= _SHORTEST_NAME and not _COMMON.fullmatch(n.lower())]:
            masks.append((re.compile(f"{_START}(?:{'|'.join(map(re.escape, own))}){_END}", re.I), mask))
    return masks
