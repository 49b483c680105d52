"""Data moves one way: a part of `harness` imports only from the rows above its own."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = (
    "errors launch shipped jsonvalues jsontext",
    "units paths privacy jsonfiles",
    "tools",
    "sessions",
    "recording",
    "models",
    "prompts",
    "context",
    "costs",
    "results",
    "engines",
    "experiment",
    "report",
    "audit doctor",
    "api",
    "cli __init__",
)
ROW_OF = {part: row for row, parts in enumerate(LAYERS) for part in parts.split()}


def part_of(path):
    return path.relative_to(ROOT / "harness").parts[0].removesuffix(".py")


FILES = list((ROOT / "harness").rglob("*.py"))
PARTS = set(map(part_of, FILES))


def imported_parts(source, package):
    """With the line of each. Imports inside functions and under TYPE_CHECKING count too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from ((node.lineno, name.split(".")[1]) for name in names if name.startswith("harness."))


@pytest.fixture(scope="module")
def imports():
    """The place, the part that imports and the part imported. A name that is no part is `harness`'s own."""
    return {
        (f"{path.relative_to(ROOT)}:{line}", part_of(path), part if part in PARTS else "__init__")
        for path in FILES
        for line, part in imported_parts(path.read_bytes(), ".".join(path.relative_to(ROOT).parent.parts))
        if part != part_of(path)
    }


def test_every_part_has_a_row():
    assert set(ROW_OF) >= PARTS


def test_imports_go_one_way(imports):
    assert [(place, part) for place, own, part in sorted(imports) if ROW_OF[part] >= ROW_OF[own]] == []


@pytest.mark.parametrize(
    "source",
    [
        "import harness.cli.run as run",
        "from harness import cli",
        "from ..cli import run",
        "def late():\n    from harness.cli.run import run",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert [part for _, part in imported_parts(source, "harness.tools")] == ["cli"]
