"""The model-labelled pairs, and how `find_twins` does on them."""

import re
import tomllib
import zlib
from itertools import combinations
from pathlib import Path

from harness.shipped import DATA
from harness.tools.definition import Tool
from harness.tools.finding import find_twins
from harness.tools.reading import read_tools

FIXTURES = Path(__file__).parents[1] / "fixtures" / "twins"
LABELS = tomllib.loads((FIXTURES / "labels.toml").read_text(encoding="utf-8"))


def outlined(line):
    name, fields, description = re.fullmatch(r"(\S+?)\((.*?)\):(.*)", line).groups()
    names = fields.split(", ") if fields else []
    parameters = {
        "type": "object",
        "properties": {name.rstrip("*"): {"type": "string"} for name in names},
        "required": [name[:-1] for name in names if name.endswith("*")],
    }
    return Tool(name, description.strip(), parameters)


def pool(samples=None):
    """Every labelled tool by `source:name`; without the samples, those in this repository."""
    lines = (FIXTURES / "synthetic.txt").read_text(encoding="utf-8").splitlines()[1:]
    sources = {"account-a": read_tools(DATA / "account-a-preamble.json"), "synthetic": map(outlined, lines)}
    if samples:
        sources |= {source: read_tools(samples / path) for source, path in LABELS["samples"].items()}
    return {f"{source}:{tool.name}": tool for source, tools in sources.items() for tool in tools}


def is_for_tuning(key):
    """A pair is for tuning if both its tools are, so seven tools in ten make half of the pairs."""
    return key.startswith("account-a:") or zlib.crc32(key.encode()) % 100 < 68


def pairs_in(groups):
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def labelled_pairs(*tables):
    return pairs_in(group for table in tables or ("common", "other") for group in LABELS[table].values())


def found_pairs(tools):
    keys = {tool: key for key, tool in tools.items()}
    return pairs_in([keys[tool] for tool in group] for group in find_twins(list(keys)))
