"""What tool choice and recall share: prompts put to a model, each answered once and saved as it comes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harness.experiment.plan import Cell, fits
from harness.experiment.progress import Progress
from harness.prompts.renderer import Prompt
from harness.results.folder import key_of
from harness.results.rows import RETRIED, ChoiceRow, ConditionValues, RecallRow

COST_AXES = ("cache", "cache_event_every", "cache_policy", "prefill_step_tokens")
"""These change what a request costs but not what the model answers."""


@dataclass(frozen=True)
class Query(ABC):
    cell: Cell
    prompt: Prompt

    @property
    @abstractmethod
    def subject(self) -> Hashable:
        """What is asked, and how, whatever the condition."""

    @property
    def fits(self) -> bool:
        return fits(self.prompt, self.cell.settings.window_tokens)

    @property
    def answer_key(self) -> Hashable:
        """Decoding is greedy, so two conditions with one prompt have one answer."""
        return self.subject, self.cell.settings.kv_bits, self.prompt.texts


QueryT = TypeVar("QueryT", bound=Query)
AnswerT = TypeVar("AnswerT")
AnswerRow = ChoiceRow | RecallRow


def answer_values(cell: Cell) -> ConditionValues:
    return {axis: value for axis, value in cell.values.items() if axis not in COST_AXES}


def answering_cells(cells: Iterable[Cell]) -> list[Cell]:
    """Of those that can run, the first of each set that differs only in cost."""
    first: dict[object, Cell] = {}
    for cell in cells:
        if cell.steps:
            first.setdefault((cell.session, frozenset(answer_values(cell).items())), cell)
    return list(first.values())


def in_cache_order(queries: Iterable[QueryT]) -> list[QueryT]:
    """The order that lets each prompt reuse the most of the one before."""
    return sorted(queries, key=lambda query: (query.cell.settings.kv_bits, query.prompt.texts))


def unanswered(
    queries: Iterable[QueryT], any_row: Callable[[QueryT], AnswerRow], saved: Iterable[AnswerRow]
) -> list[QueryT]:
    """`any_row` makes a query's row with some outcome, for its key."""
    keys = {key_of(row) for row in saved if row.outcome not in RETRIED}
    return [query for query in queries if key_of(any_row(query)) not in keys]


def answer_each(
    queries: Sequence[QueryT],
    respond: Callable[[QueryT], AnswerT],
    save: Callable[[QueryT, AnswerT], None],
    progress: Progress,
    title: str,
) -> None:
    answers: dict[Hashable, AnswerT] = {}
    with progress.phase(title, len(queries)):
        for query in queries:
            if query.answer_key not in answers:
                answers[query.answer_key] = respond(query)
            save(query, answers[query.answer_key])
            progress.advance(1)
