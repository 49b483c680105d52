"""Where the shipped suites and their data are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
SUITES = _PACKAGE / "scenarios" if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parent / "scenarios"
DATA = SUITES / "data"
