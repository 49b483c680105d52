"""A scenario, for one model, as cells of engine steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from harness.context.builder import ContextBuilder
from harness.context.condition import Condition
from harness.costs.cache import Script, Turns
from harness.costs.memory import Settings
from harness.costs.ops import Feed, Op
from harness.models.model import Model
from harness.prompts.probing import ChosenTemplate
from harness.prompts.renderer import Prompt, Renderer
from harness.prompts.tokens import Tokens
from harness.results.rows import CellRow, ConditionValues
from harness.sessions.model import Session
from harness.sessions.tasks import is_tasks

Load = Literal["restart", "model_switch", "disk"]


@dataclass(frozen=True, eq=False)
class Step:
    """One request: run `setup` outside the clock, then the `load`, then the script."""

    request: int
    kind: Literal["turn", "summary"]
    prompt: Prompt
    preamble_tokens: int
    reply: Tokens | None
    starts_empty: bool
    """Nothing from earlier steps is needed, so a replay can begin here."""
    setup: tuple[Op, ...]
    load: Load | None
    restored_tokens: int
    """The size of the cache when the load takes place."""
    script: Script | None
    """None where the prompt overflows the window."""

    @property
    def feeds(self) -> list[Feed]:
        return feeds_in(self.script.prefill) if self.script else []

    @property
    def all_feeds(self) -> list[Feed]:
        """With those outside the clock."""
        reply = [Feed(self.script.reply, len(self.prompt.tokens))] if self.script else []
        return [*feeds_in(self.setup), *self.feeds, *reply]


@dataclass(frozen=True, eq=False)
class Cell:
    session: Session
    values: ConditionValues
    condition: Condition
    settings: Settings
    row: CellRow
    steps: tuple[Step, ...] = ()

    def skipped(
        self, outcome: Literal["cannot_build", "no_room", "over_budget", "unsupported"], reason: str
    ) -> "Cell":
        return replace(self, row=replace(self.row, outcome=outcome, reason=reason), steps=())

    @property
    def growth_tokens(self) -> float | None:
        """How much a request adds to the prompt, on average, leaving compactions aside."""
        sizes = [len(step.prompt.tokens) for step in self.steps if step.kind == "turn"]
        rises = [after - before for before, after in pairwise(sizes) if after > before]
        return sum(rises) / len(rises) if rises else None


@dataclass(frozen=True)
class Plan:
    model: Model
    template: ChosenTemplate
    window_tokens: int
    cells: tuple[Cell, ...]
    renderer: Renderer
    context: ContextBuilder

    @property
    def replayed_cells(self) -> list[Cell]:
        """Without those of the shipped tasks, which are there only for tool choice."""
        return [cell for cell in self.cells if not is_tasks(cell.session)]

    def groups(self) -> list[list[Cell]]:
        """The cells that can be replayed, grouped by the settings that the model is loaded with."""
        groups: dict[Settings, list[Cell]] = {}
        for cell in self.replayed_cells:
            if cell.steps:
                groups.setdefault(cell.settings, []).append(cell)
        return list(groups.values())


def fits(prompt: Prompt, window_tokens: int) -> bool:
    """With room for at least one token of reply."""
    return len(prompt.tokens) < window_tokens


def feeds_in(ops: Sequence[Op]) -> list[Feed]:
    return [op for op in ops if isinstance(op, Feed)]


def longest_prompt(cells: Sequence[Cell]) -> Tokens:
    """Of those that fit the window. It is real text, which decides what experts a model uses."""
    return max(
        (step.prompt.tokens for cell in cells for step in cell.steps if step.script),
        key=len,
        default=Tokens(),
    )


def turns_of(prompt: Prompt) -> Turns:
    ends_with_user = bool(prompt.messages) and prompt.messages[-1].role == "user"
    return Turns(prompt.user_starts, ends_with_user, prompt.user_header_tokens)
