"""A throwaway copy of the example project, and small real versions of an agent's tools."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from scripts.definitions import Json

SHOWN_ROOT = "/home/dev/stockroom"
_HERE = Path(__file__).parent
_PAGES_URL = "https://wiki.example.com/"
# Fixed, so that commit hashes are the same on every run.
_GIT = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "Dev", "EMAIL": "dev@example.com", "DATE": "2026-03-02T09:00:00Z"}.items()
}


class ToolFailed(Exception):
    """The call failed in a way that the agent is told about."""


def _issue(row: dict[str, str]) -> Json:
    """As wide as a tracker's records are, with fields that no task needs."""
    number = int(row["number"])
    return row | {
        "number": number,
        "state": "open",
        "author": "owner",
        "locked": False,
        "due": None,
        "comments": number % 4,
        "watchers": number % 3,
        "created": f"2026-02-{number}",
        "url": f"https://example.com/issues/{number}",
    }


class Workspace:
    """Each tool is the method of the same name, less any server's prefix, and takes the call's arguments."""

    def __init__(self, folder: Path) -> None:
        self._root = folder.resolve() / "stockroom"
        shutil.copytree(_HERE / "stockroom", self._root, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        (folder / "python").symlink_to(Path(sys.executable).resolve())
        self._environment = _GIT | {
            "PATH": f"{folder}:{_HERE / 'sessions' / 'advice' / 'bin'}:/usr/bin:/bin",
            "HOME": str(folder),
            "LC_ALL": "C",
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "PYTHONHASHSEED": "0",
        }
        rows = csv.DictReader((_HERE / "tools" / "tracker-issues.csv").read_text("utf-8").splitlines())
        self._issues = {int(row["number"]): _issue(row) for row in rows}

    def bash(self, command: str) -> str:
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self._root,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        output = done.stdout.replace(str(self._root), SHOWN_ROOT).replace(sys.base_prefix, "/usr")
        # The one thing in the output that differs from run to run.
        output = re.sub(r"(Ran \d+ tests?) in [\d.]+s", r"\1", output)
        if done.returncode:
            raise ToolFailed(f"{output}[exit status {done.returncode}]")
        return output or "[nothing printed]"

    def read(self, path: str, offset: int = 1, limit: int | None = None) -> str:
        lines = self._text(path).splitlines(keepends=True)[offset - 1 :]
        shown = lines[:limit]
        rest = f"[{len(lines) - len(shown)} more lines]" if len(shown) < len(lines) else ""
        return "".join(shown) + rest

    def edit(self, path: str, old: str, new: str) -> str:
        text = self._text(path)
        if text.count(old) != 1:
            raise ToolFailed(f"The old text occurs {text.count(old)} times in {path}; it must occur once.")
        self.write(path, text.replace(old, new))
        return f"Edited {path}"

    def write(self, path: str, content: str) -> str:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        (self._root / path).write_text(content, encoding="utf-8")
        return f"Wrote {path}"

    def grep(self, pattern: str, path: str = ".") -> str:
        matches = [
            f"{file}:{number}: {line.strip()}"
            for file in self._files(path)
            for number, line in enumerate(self._text(file).splitlines(), 1)
            if re.search(pattern, line)
        ]
        return "\n".join(matches) or "[no matches]"

    def find(self, pattern: str, path: str = ".") -> str:
        return "\n".join(file for file in self._files(path) if Path(file).match(pattern)) or "[no matches]"

    def ls(self, path: str = ".") -> str:
        return "\n".join(entry.name + "/" * entry.is_dir() for entry in sorted((self._root / path).iterdir()))

    def web_search(self, query: str) -> str:
        """Rank the pages in scripts/pages, which stand for the web, by the query words they hold."""
        pages = {page.stem: page.read_text(encoding="utf-8") for page in sorted(_HERE.glob("pages/*.md"))}
        scores = {name: sum(map(text.lower().count, query.lower().split())) for name, text in pages.items()}
        ranked = sorted(filter(scores.__getitem__, pages), key=lambda name: -scores[name])
        return "\n\n".join(f"{_PAGES_URL}{name}\n{' '.join(pages[name].split()[:40])} ..." for name in ranked)

    def fetch_content(self, url: str) -> str:
        return (_HERE / "pages" / f"{url.removeprefix(_PAGES_URL)}.md").read_text(encoding="utf-8")

    def subagent(self, agent: str, task: str) -> str:
        """There is no model behind it: it runs the commands that the task quotes, and reports them."""
        reports = [f"$ {command}\n{self.bash(command)}" for command in re.findall(r"`(.+?)`", task)]
        return "\n".join([f"Report from {agent}:", *reports])

    def list_issues(self, label: str) -> str:
        return json.dumps([issue for issue in self._issues.values() if issue["label"] == label], indent=1)

    def get_issue(self, number: int) -> str:
        return json.dumps(self._issues[number], indent=1)

    def close_issue(self, number: int) -> str:
        self._issues[number]["state"] = "closed"
        return f"Closed issue {number}"

    def run_tests(self) -> str:
        return self.bash("python -m unittest -v")

    def git_log(self) -> str:
        return self.bash("git log")

    def git_commit(self, message: str) -> str:
        return self.bash(f"git add -A && git commit -m {shlex.quote(message)}")

    def stock_level(self, sku: str) -> str:
        rows = csv.DictReader(self._text("data/products.csv").splitlines())
        return json.dumps(next(row for row in rows if row["sku"] == sku))

    def send_email(self, to: str, body: str) -> str:
        return self.write(f"outbox/{to}.txt", body)

    def add_reminder(self, text: str) -> str:
        return self.write("calendar/reminder.txt", text)

    def _text(self, path: str) -> str:
        if not (self._root / path).is_file():
            raise ToolFailed(f"No such file: {path}")
        return (self._root / path).read_text(encoding="utf-8")

    def _files(self, path: str) -> list[str]:
        return self.bash(f"git ls-files --cached --others {path} | sort").splitlines()
