"""What a run tells its user while it works, on standard error."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from harness.costs.ops import Feed
from harness.privacy import public_text
from harness.units import printable

# Rough, since they only share out the bar: a call costs as much as this many tokens, and
# tokens at this depth cost double.
_CALL_TOKENS, _DOUBLING_DEPTH_TOKENS = 16, 4096


def effort(feeds: Iterable[Feed]) -> float:
    """The work in these feeds, in units of one token at the start of a prompt."""
    return sum(
        (len(feed.tokens) + _CALL_TOKENS)
        * (1 + (feed.depth_tokens + len(feed.tokens) / 2) / _DOUBLING_DEPTH_TOKENS)
        for feed in feeds
    )


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar: Bar | None = None
        self._warnings: list[str] = []
        self._save: Callable[[list[str]], None] = lambda _: None

    def say(self, message: str) -> None:
        self._console.print(printable(message))

    def warn(self, message: str) -> None:
        """Warnings that differ only in their figures are given once. None may quote a session."""
        saved = public_text(message)
        if _wording(saved) not in map(_wording, self._warnings):
            self._warnings.append(saved)
            self._save(self._warnings)
            self.say(f"Warning: {message}")

    def keep_warnings(self, earlier: list[str], save: Callable[[list[str]], None]) -> None:
        """From now on, save warnings as they come, with those of the run that is being resumed."""
        self._warnings, self._save = list(dict.fromkeys(earlier + self._warnings)), save
        save(self._warnings)

    @contextmanager
    def phase(self, title: str, total: float) -> Iterator[None]:
        columns = (BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("left"))
        self.say(title)
        # Drawing takes CPU time from the engine, so it is done rarely.
        bar = Bar(
            *columns,
            console=self._console,
            transient=True,
            refresh_per_second=1,
            speed_estimate_period=3600,
            disable=not self._console.is_terminal,
        )
        with bar:
            bar.add_task(title, total=total)
            self._bar = bar
            yield

    def advance(self, amount: float) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0], amount)

    def fed(self, *feeds: Feed) -> None:
        self.advance(effort(feeds))


def _wording(message: str) -> str:
    return " ".join(word for word in message.split() if not word.replace(".", "").rstrip("%").isdecimal())
