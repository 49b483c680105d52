"""The scenario that tries an audit's cuts, one by one and together."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w

from harness.audit.cuts import Cut
from harness.audit.findings import Audit, Options
from harness.errors import UserError
from harness.models.names import is_in_folder

_OPENING = """\
# As written, this counts tokens and runs no weights. Add "cost" to `measure` for seconds and memory, or
# "tool_choice" to see whether the model still chooses as well. Both need a model that can hold `window`.
"""


def check_free(path: Path) -> None:
    if os.path.lexists(path):
        raise UserError(f"{path} exists, and is left as it is. Give --write-scenario a new name.")


def write_scenario(path: Path, audit: Audit, options: Options) -> list[str]:
    """Returns the arguments of the `run` that replays what was audited."""
    variants = {cut.name: cut.variant for cut in audit.cuts if cut.variant}
    if not variants:
        raise UserError(f"The audit found no cut to try, so {path} was not written.")
    if len(variants) > 1:
        variants["together"] = _together(audit.cuts)
    folder = path.parent.resolve()
    model = options.model or audit.model.name
    is_local = is_in_folder(model, Path())
    scenario = {
        "title": "The cuts that the audit suggests",
        "sessions": [os.path.relpath(session.resolve(), folder) for session in options.paths],
        "models": [
            os.path.relpath(Path(model).parent.resolve() / Path(model).name, folder) if is_local else model
        ],
        "window": audit.window.window_tokens,
        "measure": ["tokens"],
        "variants": variants,
    }
    text = _OPENING + tomli_w.dumps(scenario)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Give --write-scenario another name."
        ) from None
    files = {"--preamble": options.preamble, "--chat-template": options.chat_template}
    return [str(path), *(word for flag, file in files.items() if file for word in (flag, str(file)))]


def _together(cuts: Sequence[Cut]) -> dict[str, Any]:
    together: dict[str, Any] = {}
    for cut in cuts:
        for axis, value in cut.variant.items():
            together[axis] = together.get(axis, []) + value if isinstance(value, list) else value
    return together
