"""The scenario file and the command that repeat a run, from its run.json alone."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import tomli_w

from harness.privacy import is_hub_name
from harness.report.labels import listed
from harness.sessions.export import session_sha256
from harness.sessions.shipped import PREFIX, shipped_path

Record = Mapping[str, Any]

_FILE_NAMES = {"chat_template": "chat-template.jinja", "preamble": "preamble.json", "tools": "tools.json"}
_BYTE_UNITS = {"GiB": 2**30, "GB": 10**9, "MiB": 2**20, "MB": 10**6, "B": 1}
_LISTED_SESSIONS = 8
_HASH_CHARS = 12
_USUAL_PORT = 8080


@dataclass(frozen=True)
class Reproduction:
    scenario_toml: str
    command: str
    """For a POSIX shell, in the folder that holds the scenario file."""
    notes: list[str]
    """Plain sentences on what else a reader needs. Names in them are not escaped."""


def reproduction(info: Record, scenario_file: str) -> Reproduction:
    """`scenario_file` is the name under which the caller saves `scenario_toml`."""
    given = info.get("invocation") or _inferred(info)
    sessions, on_command = given.get("sessions", []), given.get("sessions_option")
    scenario = dict(info.get("scenario", {}))
    scenario["sessions"] = [] if on_command else sessions
    scenario["models"] = [_model_argument(model, given) for model in info.get("models", [])]
    fixed = scenario.pop("fixed", {})
    table = {key: value for key, value in scenario.items() if value not in (None, [], {})} | fixed
    words = ["preamble-bench", "run", _as_path(scenario_file)]
    for path in sessions if on_command else ():
        words += ["--sessions", _as_path(path)]
    words += _options(info, given)
    return Reproduction(tomli_w.dumps(table), shlex.join(words), list(_notes(info, given)))


def _inferred(info: Record) -> Record:
    """What a run that did not record its command still shows of it."""
    models = info.get("models", [])
    budgets = (model["budget_bytes"] for model in models if model.get("budget_source") == "--budget")
    return {
        "sessions": [_session_path(session) for session in info.get("sessions", [])],
        "budget_bytes": next(budgets, None),
        "files": {"chat_template": None} if any(m.get("template") == "file" for m in models) else {},
    }


def _session_path(session: Record) -> str:
    name = f"{session['name']}.jsonl"
    if not (path := shipped_path(name)):
        return name
    # Slow to import, and most reports do without it.
    from harness.sessions.reading import read_sessions

    shipped = read_sessions([path])[0]
    sha256 = session_sha256(replace(shipped, requests=shipped.requests[: session.get("requests")]))
    return PREFIX + name if sha256 == session.get("sha256") else name


def _served_name(model: Record) -> str:
    return str(model["name"]).removesuffix(f" on {model['server']['kind']}")


def _model_argument(model: Record, given: Record) -> str:
    if not model.get("server"):
        return _as_path(model["name"])
    port = given.get("ports", {}).get(model["name"]) or _USUAL_PORT
    return f"http://127.0.0.1:{port}/v1#{quote(_served_name(model), safe='/:')}"


def _as_path(name: str) -> str:
    """So that it is taken for neither an option nor a home folder."""
    return f"./{name}" if name.startswith(("-", "~")) else name


def _named_tokenizer(info: Record) -> str | None:
    servers = (model.get("server") or {} for model in info.get("models", []))
    return next((server["tokenizer_name"] for server in servers if server.get("tokenizer") == "named"), None)


def _options(info: Record, given: Record) -> Iterator[str]:
    # --exact can also be given to a finished run, which leaves its recorded command as it was.
    timings = {model.get("timing") for model in info.get("models", []) if not model.get("server")}
    if given.get("exact") or timings - {None} == {"measured"}:
        yield "--exact"
    if size_bytes := given.get("budget_bytes"):
        unit = next(unit for unit, scale in _BYTE_UNITS.items() if size_bytes % scale == 0)
        yield from ("--budget", f"{size_bytes // _BYTE_UNITS[unit]}{unit}")
    for option, name in _FILE_NAMES.items():
        if option in given.get("files", {}):
            yield from (f"--{option.replace('_', '-')}", name)
    if tokenizer := _named_tokenizer(info):
        yield from ("--tokenizer", _as_path(tokenizer))
    if seconds := given.get("timeout_seconds"):
        yield from ("--timeout", f"{seconds:g}")
    if given.get("allow_unload"):
        yield "--allow-unload"


def _notes(info: Record, given: Record) -> Iterator[str]:
    if suite := given.get("suite"):
        yield f"The scenario is the shipped suite {suite}, with the models and window of this run."
    if own := [path for path in given.get("sessions", []) if not path.startswith(PREFIX)]:
        hashes = [_hashed(session["name"], session.get("sha256")) for session in info.get("sessions", [])]
        yield (
            f"The sessions are private. Put them beside the scenario as {listed(own, _LISTED_SESSIONS)}, "
            f"or use your own. If they are the same, your run.json will list "
            f"{listed(hashes, _LISTED_SESSIONS)}."
        )
    for option, name in _FILE_NAMES.items():
        if option in (files := given.get("files", {})):
            yield f"Put the author's {_hashed(name, files[option])} beside the scenario."
    for model in info.get("models", []):
        if server := model.get("server"):
            program = " ".join(filter(None, (server["kind"], server.get("version"))))
            yield f"Serve {_served_name(model)} with {program}, and put its address in the scenario."
        elif not is_hub_name(model["name"]):
            yield f"Put the local model {_hashed(model['name'], model.get('sha256'))} beside the scenario."
    if (tokenizer := _named_tokenizer(info)) and not is_hub_name(tokenizer):
        yield f"Put the local model {tokenizer} beside the scenario, for its tokenizer."
    if _has_user_steps(info.get("scenario", {})):
        yield (
            "user_steps names the author's Python functions, which the command cannot load. "
            "Run the scenario from Python, and pass them as steps."
        )
    if given.get("settings_masked"):
        yield "KEY, HOME, HOST or USER stands for something private in a setting. Put your own in its place."
    if not info.get("invocation"):
        yield "This run did not record its command, so any --preamble, --tools or --chat-template is missing."
    if versions := info.get("versions"):
        yield f"The run used {', '.join(f'{name} {version}' for name, version in versions.items())}."


def _has_user_steps(scenario: Record) -> bool:
    tables = (scenario.get("vary", {}), scenario.get("fixed", {}), *scenario.get("variants", {}).values())
    return any(table.get("user_steps") for table in tables)


def _hashed(name: str, sha256: str | None) -> str:
    return f"{name} (hash {sha256[:_HASH_CHARS]})" if sha256 else name
