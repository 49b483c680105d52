"""What a plain `pip install` would take, which the pinned test environment cannot show."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
NUMBERED_BY_YEAR = {"packaging"}
DEPENDENCIES = [
    Requirement(line)
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
]


@pytest.mark.parametrize("dependency", DEPENDENCIES, ids=lambda dependency: dependency.name)
def test_a_dependency_admits_the_tested_release_and_not_the_next_major_one(dependency):
    lines = (line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    tested = {canonicalize_name(name): Version(version) for name, version in lines}
    version = tested[canonicalize_name(dependency.name)]
    assert version in dependency.specifier
    assert dependency.name in NUMBERED_BY_YEAR or f"{version.major + 1}.0" not in dependency.specifier
