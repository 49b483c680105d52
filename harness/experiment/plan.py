"""A scenario, for one model, as cells of engine steps. Planning needs a tokenizer and no weights."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, Literal

from harness.context.builder import ContextBuilder
from harness.context.cache_states import Event, events_before, subagent_request
from harness.context.compaction import Rule, Written, summary_request
from harness.context.condition import CannotBuild, Condition
from harness.context.filler import sized_filler
from harness.context.helpers import Helpers, Write
from harness.context.user_steps import UserStep, check_names
from harness.costs.cache import Cache, Script, Turns, open_cache
from harness.costs.memory import Settings
from harness.costs.ops import Feed, Op
from harness.errors import UserError
from harness.experiment.embedding import MiniLM, require_embedder
from harness.experiment.scenario import Scenario
from harness.models.model import Model
from harness.prompts.probing import ChosenTemplate
from harness.prompts.renderer import Prompt, Renderer
from harness.prompts.spans import preamble_spans, prompt_spans, tokens_by_category
from harness.prompts.template import TemplateRefusal
from harness.prompts.tokens import Tokens
from harness.results.rows import CellRow, ConditionValues
from harness.sessions.model import Message, Preamble, Request, Session
from harness.sessions.tasks import is_tasks
from harness.tools.definition import Tool

Load = Literal["restart", "model_switch", "disk"]
_LOADS: tuple[Load, ...] = ("restart", "model_switch", "disk")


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

    def skipped(self, outcome: Literal["cannot_build", "no_room", "over_budget"], reason: str) -> "Cell":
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


def _lacks_a_tool(request: Request, recorded: Request) -> bool:
    """A call of a tool that the recording did not offer either is not held against a step."""
    gone = {tool.name for tool in recorded.preamble.tools} - {tool.name for tool in request.preamble.tools}
    return request.reply is not None and any(call.name in gone for call in request.reply.calls)


def make_plan(
    scenario: Scenario,
    sessions: Sequence[Session],
    model: Model,
    template: ChosenTemplate,
    window_tokens: int,
    tool_pool: Sequence[Tool],
    steps: Mapping[str, UserStep],
    dry_run: bool = False,
) -> Plan:
    renderer = Renderer(model, template.template)
    conditions = scenario.conditions(window_tokens)
    helpers = _helpers([condition for _, condition in conditions], scenario, steps)
    if any(condition.needs_writer for _, condition in conditions):
        if not model.source:
            raise UserError(
                f'{model.name} is a server, so it cannot write notes. Use summaries = "extractive".'
            )
        # Imported here because it runs the model, which takes this module's plans.
        from harness.experiment.writing import model_writer

        writer = partial(model_writer, model, renderer, window_tokens, scenario.max_reply_tokens)
        helpers = replace(helpers, writer=partial(_filler_writer, renderer) if dry_run else writer)
    context = ContextBuilder(renderer, window_tokens, tool_pool, scenario.seed, helpers)
    planner = _Planner(model, renderer, window_tokens, context)
    cells = (planner.cell(session, *condition) for session in sessions for condition in conditions)
    return Plan(model, template, window_tokens, tuple(cells), renderer, context)


@contextmanager
def _filler_writer(renderer: Renderer) -> Iterator[Write]:
    """As long as the model's summary or note could be, for a plan that may not run the model."""
    yield lambda _, limit_tokens: Message("assistant", sized_filler(limit_tokens, renderer.text_tokens, 0))


def _helpers(conditions: Sequence[Condition], scenario: Scenario, steps: Mapping[str, UserStep]) -> Helpers:
    """Refuses what is missing before any cell is planned."""
    for condition in conditions:
        check_names(condition.user_steps, steps)
        if condition.needs_embedder:
            require_embedder()
        if condition.needs_writer and not scenario.needs_weights:
            raise UserError(
                'summaries = "model" runs the model, and measure = ["tokens"] runs no weights. '
                'Add "cost" to measure, or use summaries = "extractive".'
            )
    return Helpers(MiniLM(), steps=steps)


class _Planner:
    def __init__(self, model: Model, renderer: Renderer, window_tokens: int, context: ContextBuilder) -> None:
        self._model = model
        self._renderer = renderer
        self._window_tokens = window_tokens
        self._context = context
        self._summary_request = cache(summary_request)
        self._subagent_request = cache(lambda turn: subagent_request(turn, window_tokens, renderer))
        self._preamble_categories = cache(lambda p: tokens_by_category(preamble_spans(renderer, p)))
        self._prompt_categories = cache(lambda p: tokens_by_category(prompt_spans(renderer, p)))

    def cell(self, session: Session, values: ConditionValues, condition: Condition) -> Cell:
        row = CellRow(
            model=self._model.name,
            session=session.name,
            condition=values,
            outcome="ok",
            window_tokens=self._window_tokens,
            preamble_inferred=any(request.preamble.inferred for request in session.requests),
        )
        settings = Settings(self._window_tokens, condition.kv_bits, condition.prefill_step_tokens)
        cell = Cell(session, values, condition, settings, row)
        try:
            return self._filled(cell)
        except CannotBuild as error:
            return cell.skipped("cannot_build", str(error))
        except TemplateRefusal as error:
            return cell.skipped("cannot_build", f"the chat template refuses this session: {error}")

    def _filled(self, cell: Cell) -> Cell:
        rule = self._context.rule(cell.session, cell.condition)
        preamble = self._context.first_preamble(cell.session, cell.condition)
        cell = replace(cell, row=replace(cell.row, **self._preamble_facts(preamble, rule)))
        if rule and (cell.row.usable_tokens or 0) <= 0:
            return cell.skipped(
                "no_room",
                f"a reserve of {rule.reserve_tokens:,} and a preamble of {cell.row.preamble_tokens:,} tokens "
                f"leave no room in a window of {self._window_tokens:,}",
            )
        requests = self._context.requests(cell.session, cell.condition)
        steps = self._renderer.checked(lambda: tuple(self._steps(requests, cell)))
        facts = self._replay_facts(steps, rule, cell.condition) | self._step_facts(requests, cell)
        return replace(cell, steps=steps, row=replace(cell.row, **facts))

    def _step_facts(self, requests: Sequence[Request], cell: Cell) -> dict[str, Any]:
        built, recorded = self._context.built(cell.session, cell.condition), cell.session.requests
        calling = [request for request in requests if request.reply and request.reply.calls]
        # A twin can stand in for a tool that is gone, so names do not tell.
        has_twins = cell.condition.duplicate_tools or cell.condition.own_twins
        absent = None if has_twins else sum(_lacks_a_tool(r, recorded[r.position]) for r in calling)
        compactions = [request.compaction for request in requests if request.compaction]
        return {
            "compactions": sum(not (isinstance(c, Written) and c.is_note) for c in compactions),
            "requests_dropped": len(recorded) - len(requests),
            "calling_requests": len(calling),
            "needed_tool_absent": absent,
            "upper_bound": built.upper_bound,
            "embedding_seconds": built.embedding_seconds,
            "embedding_bytes": built.embedding_bytes,
        }

    def _preamble_facts(self, preamble: Preamble, rule: Rule | None) -> dict[str, Any]:
        preamble_tokens = self._renderer.preamble_tokens(preamble)
        return {
            "preamble_tokens": preamble_tokens,
            "preamble_categories": self._preamble_categories(preamble),
            "tools_offered": len(preamble.tools),
            "reserve_tokens": rule.reserve_tokens if rule else None,
            "usable_tokens": max(0, rule.threshold_tokens - preamble_tokens) if rule else None,
        }

    def _replay_facts(self, steps: Sequence[Step], rule: Rule | None, condition: Condition) -> dict[str, Any]:
        turns = [step for step in steps if step.kind == "turn"]
        replies = [(len(step.reply), len(step.prompt.tokens)) for step in turns if step.reply and step.script]
        facts: dict[str, Any] = {
            "last_prompt_categories": self._prompt_categories(turns[-1].prompt),
            "replies_not_fitting": sum(reply + prompt > self._window_tokens for reply, prompt in replies),
        }
        if not rule:
            return facts
        facts["replies_over_reserve"] = sum(reply > rule.reserve_tokens for reply, _ in replies)
        if condition.history != "recorded":
            return facts  # Our own rules evict until the prompt fits.
        # One large result can force two compactions running. A loop is when neither gets under the line.
        futile = {step.request for step in turns if len(step.prompt.tokens) > rule.threshold_tokens}
        if looping := sorted(turn for turn in futile if turn + 1 in futile):
            facts["outcome"] = "compaction_loop"
            facts["reason"] = (
                f"from request {looping[0]} compaction fires on every request: the preamble, a summary and "
                f"{rule.keep_recent_tokens:,} recent tokens exceed the {rule.threshold_tokens:,} "
                "that the reserve leaves"
            )
        return facts

    def _steps(self, requests: Sequence[Request], cell: Cell) -> Iterator[Step]:
        kept = open_cache(cell.condition.cache_policy, self._model, cell.settings)
        for turn, request in enumerate(requests):
            events = events_before(turn, len(requests), cell.condition)
            if request.compaction:
                yield self._step(
                    request.position, "summary", self._summary_request(request.compaction), events, kept
                )
                events = events if cell.condition.cache == "cold" else ()
            yield self._step(request.position, "turn", request, events, kept)

    def _step(
        self,
        turn: int,
        kind: Literal["turn", "summary"],
        request: Request,
        events: Sequence[Event],
        kept: Cache,
    ) -> Step:
        prompt = self._renderer.prompt(request.preamble, request.messages)
        fits = self._fits(prompt)
        starts_empty = not {"clear", "restart", "model_switch"}.isdisjoint(events)
        setup: tuple[Op, ...] = ()
        if starts_empty:
            kept.clear()
        if "prime" in events and fits:
            preamble = Tokens.of(self._renderer.preamble_ids(request.preamble))
            setup = kept.prime(prompt.tokens[: prompt.tokens.shared_with(preamble)])
        if "subagent" in events:
            other = self._subagent_request(turn)
            if script := self._serve(other, self._renderer.prompt(other.preamble, other.messages), kept):
                reply = Feed(script.reply, len(kept.live) - len(script.reply))
                setup = (*script.prefill, reply, *script.after)
        restored_tokens = len(kept.live)
        loads = [load for load in _LOADS if load in events and fits and (restored_tokens or load != "disk")]
        if "disk" in loads:
            setup += kept.keep_only_live()
        return Step(
            request=turn,
            kind=kind,
            prompt=prompt,
            preamble_tokens=self._renderer.preamble_tokens(request.preamble),
            reply=self._renderer.reply(request.reply) if request.reply else None,
            starts_empty=starts_empty,
            setup=setup,
            load=loads[0] if loads else None,
            restored_tokens=restored_tokens,
            script=self._serve(request, prompt, kept),
        )

    def _fits(self, prompt: Prompt) -> bool:
        """With room for at least one token of reply."""
        return len(prompt.tokens) < self._window_tokens

    def _serve(self, request: Request, prompt: Prompt, kept: Cache) -> Script | None:
        if not self._fits(prompt):
            return None
        reply = self._renderer.reply(request.reply) if request.reply else Tokens()
        return kept.serve(prompt.tokens, reply, turns_of(prompt))
