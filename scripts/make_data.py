"""Rewrites the generated files in scenarios/data: `python -m scripts.make_data`."""

import json
from pathlib import Path

from scripts.definitions import Json, load_tools
from scripts.recorder import record

_HERE = Path(__file__).parent


def write_data(folder: Path) -> None:
    sessions = write_sessions(_HERE / "sessions", folder / "sessions")
    write_sessions(_HERE / "sessions" / "advice", folder / "sessions-advice")
    _save_tools(folder / "catalogue.json", load_tools("catalogue"))
    _save_tools(folder / "task-tools.json", load_tools("tasks"))
    system = sessions["account-a"][1]["message"]
    _save(folder / "account-a-preamble.json", json.dumps(_chat_request(system), indent=1))


def write_sessions(scripts: Path, folder: Path) -> dict[str, list[Json]]:
    folder.mkdir(exist_ok=True)
    sessions = {script.stem: record(script) for script in sorted(scripts.glob("*.yaml"))}
    for name, entries in sessions.items():
        _save(folder / f"{name}.jsonl", "\n".join(map(json.dumps, entries)))
    return sessions


def _chat_request(system: Json) -> Json:
    return {
        "model": "scripted",
        "messages": [
            {"role": "system", "content": "\n\n".join(system["sections"].values())},
            {"role": "user", "content": "Hello."},
        ],
        "tools": [{"type": "function", "function": tool} for tool in system["toolsAdded"]],
    }


def _save_tools(path: Path, tools: list[Json]) -> None:
    lines = ",\n".join(map(json.dumps, tools))
    _save(path, f'{{"tools": [\n{lines}\n]}}')


def _save(path: Path, text: str) -> None:
    path.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_data(_HERE.parent / "scenarios" / "data")
