"""Rewrites the generated files in scenarios/data: `python -m scripts.make_data`."""

import json
from pathlib import Path

from scripts.recorder import record

_HERE = Path(__file__).parent


def write_data(folder: Path) -> None:
    (folder / "sessions").mkdir(exist_ok=True)
    for script in sorted(_HERE.glob("sessions/*.yaml")):
        lines = [json.dumps(entry, separators=(",", ":")) for entry in record(script)]
        _save(folder / "sessions" / f"{script.stem}.jsonl", "\n".join(lines))


def _save(path: Path, text: str) -> None:
    path.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_data(_HERE.parent / "scenarios" / "data")
