"""A tool's own descriptions in other words. Rewording piece by piece keeps every claim that they make."""

import re
from dataclasses import replace

from harness.tools.definition import Tool
from harness.tools.descriptions import split_first_sentence, with_field_descriptions
from harness.tools.names import spoken_name
from harness.tools.wording import DESCRIPTIONS, LEAD_IN, PHRASES, VERBS


def _third_person(verb: str) -> str:
    head, space, rest = verb.partition(" ")
    if re.search("[^aeiou]y$", head):
        return f"{head[:-1]}ies{space}{rest}"
    return f"{head}{'es' if head.endswith(('ch', 'sh', 's')) else 's'}{space}{rest}"


_VERBS = VERBS | {_third_person(old): _third_person(new) for old, new in VERBS.items()}
_LITERAL = r"""```[\s\S]*?```|`[^`\n]*`|"[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w)|<[^<>\n]*>"""
_BEFORE, _AFTER = r"(?<![\w/.$=-])", r"(?![\w/=\[(-]|\.\w)"
_DETERMINER = r"(?:an?|the|all|this|one|its|your|any|each|every)\b"
# A word that opens a clause and has an object is a verb; "list" or "run" elsewhere may be a noun.
_CLAUSE = r"(?:^|(?<=[.;:,-] )|(?<=\band )|(?<=\bor )|(?<=\bto )|(?<=\bthen ))"
_PIECE = re.compile(
    rf"{_LITERAL}|{_BEFORE}(?P<phrase>{'|'.join(map(re.escape, sorted(PHRASES, key=len, reverse=True)))})"
    rf"{_AFTER}|{_CLAUSE}(?P<verb>{'|'.join(_VERBS)})(?= {_DETERMINER})"
    r"|(?:^|(?<=[.-] ))(?P<report>returns|supports|creates)(?= (?!of|are|and)\w)",
    re.I | re.M | re.A,
)
_OPENING = re.compile(r"([A-Za-z]+)(?= (?!of|to|for|from|up|in|on)\w)")
# Other shapes for a short field description in which no word could be replaced.
_RESHAPES = (
    (re.compile(r"([^;().]+); ([^;().]+)(\.?)"), r"\1 (\2)\3"),
    (re.compile(r"([^;().]+) \(([^().]+)\)(\.?)"), r"\1; \2\3"),
    (re.compile(r"([^;().]+) (in (?:milli)?seconds|in pixels|in bytes)(\.?)"), r"\1, measured \2\3"),
    (re.compile(r"The (?=[a-z]+ )(.+)"), r"\1"),
)
_A_OF_B = re.compile(r"(?:the )?(\w+) (?:of|for) the (\w+(?: \w+)?)(\.?)", re.I)


def paraphrased(tool: Tool) -> Tool:
    # A word that is also a parameter or one of its values may be meant literally.
    literal = set(
        re.findall(r"'(\w+)'(?=[:,\]])", str(with_field_descriptions(tool.parameters, lambda _: None)))
    )
    parameters = with_field_descriptions(tool.parameters, lambda text: _field(text, literal))
    return replace(tool, description=_description(tool, literal), parameters=parameters)


def _description(tool: Tool, literal: set[str]) -> str:
    text = tool.description
    if text in DESCRIPTIONS:
        return DESCRIPTIONS[text]
    if not text.strip():
        return f"Purpose: {spoken_name(tool.name)}."
    changed = _reworded(text, literal)
    opening = _OPENING.match(text)
    if opening and opening[1].lower() in _VERBS and changed.startswith(opening[1] + " "):
        changed = _cased(_VERBS[opening[1].lower()], opening[1]) + changed[opening.end() :]
    same_start = split_first_sentence(changed)[0] == split_first_sentence(text)[0]
    gap = "\n" if text.lstrip().startswith(("-", "*", "#")) else " "
    return f"{LEAD_IN}{gap}{changed.lstrip()}" if same_start else changed


def _field(text: str, literal: set[str]) -> str:
    if text in DESCRIPTIONS:
        return DESCRIPTIONS[text]
    if owned := _A_OF_B.fullmatch(text):
        return f"The {owned[2]}'s {owned[1] if owned[1].isupper() else owned[1].lower()}{owned[3]}"
    if (changed := _reworded(text, literal)) != text:
        return changed
    shapes = (match.expand(shape) for pattern, shape in _RESHAPES if (match := pattern.fullmatch(text)))
    return next((_cased(shape, text) for shape in shapes), text)


def _reworded(text: str, literal: set[str]) -> str:
    def other(match: re.Match[str]) -> str:
        old = match[0]
        if not match.lastgroup or (match["phrase"] and old in literal):
            return old
        return _cased((PHRASES if match["phrase"] else _VERBS)[old.lower()], old)

    return _with_articles_mended(_PIECE.sub(other, text), text)


def _with_articles_mended(changed: str, original: str) -> str:
    """Replacing a word can leave the wrong one of `a` and `an` before it."""

    def mend(match: re.Match[str]) -> str:
        if match[0] in original:
            return match[0]
        return f"{match[1]}{'n' if match[2][0] in 'aeioI' else ''} {match[2]}"

    return re.sub(r"\b([Aa])n? (entire|whole|extra|ID)\b", mend, changed)


def _cased(new: str, old: str) -> str:
    return new[0].upper() + new[1:] if old[0].isupper() else new
