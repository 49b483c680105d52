"""What it takes, beside the scenario, to give a run's command again. It names no folder, host or key."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.engines.servers import TIMEOUT_SECONDS
from harness.experiment.inputs import Inputs
from harness.experiment.published import public_settings
from harness.sessions.reading import public_file_name
from harness.sessions.shipped import PREFIX, find_session
from harness.shipped import DATA


def describe_invocation(inputs: Inputs) -> dict[str, Any]:
    options, scenario = inputs.options, inputs.scenario
    files = {"chat_template": options.chat_template, "preamble": options.preamble, "tools": options.tools}
    paths = options.sessions or list(map(Path, scenario.sessions))
    return {
        "suite": inputs.suite,
        "sessions": list(_stand_ins(paths)) if inputs.sessions else [],
        "sessions_option": bool(options.sessions),
        "exact": options.exact,
        "budget_bytes": options.budget_bytes,
        "files": {option: _sha256(path) for option, path in files.items() if path},
        "timeout_seconds": None if options.timeout_seconds == TIMEOUT_SECONDS else options.timeout_seconds,
        "allow_unload": options.allow_unload,
        "ports": {name: served.server.client.address.url.port for name, served in inputs.servers.items()},
        "settings_masked": any(getattr(scenario, k) != v for k, v in public_settings(scenario).items()),
    }


def _stand_ins(paths: Sequence[Path]) -> Iterator[str]:
    """Relative paths that give the sessions the same names. A folder's own name gives them none."""
    seen: Counter[str] = Counter()
    for path in dict.fromkeys(map(find_session, paths)):
        if DATA.resolve() in path.resolve().parents:
            yield PREFIX + path.resolve().name
            continue
        name = "sessions/" if path.is_dir() else public_file_name(path)
        seen[name.lower()] += 1  # A Mac does not tell cases apart.
        yield name if seen[name.lower()] == 1 else f"{seen[name.lower()]}/{name}"


def _sha256(path: Path) -> str | None:
    """None for a pipe, which has been read already."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
