"""Plans a scenario for one model. It needs a tokenizer, and weights only if the model writes summaries."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from harness.context.builder import ContextBuilder
from harness.context.compaction import Rule, Written
from harness.context.condition import CannotBuild, Condition
from harness.context.helpers import Helpers
from harness.context.user_steps import UserStep, check_names
from harness.costs.memory import Settings
from harness.errors import UserError
from harness.experiment.embedding import MiniLM, require_embedder
from harness.experiment.plan import Cell, Plan, Step
from harness.experiment.scenario import Scenario
from harness.experiment.stepper import Stepper
from harness.experiment.writing import filler_writer, model_writer
from harness.models.model import Model
from harness.prompts.probing import ChosenTemplate
from harness.prompts.renderer import Renderer
from harness.prompts.spans import preamble_spans, prompt_spans, tokens_by_category
from harness.prompts.template import TemplateRefusal
from harness.results.rows import CellRow, ConditionValues
from harness.sessions.model import Preamble, Request, Session
from harness.tools.definition import Tool
from harness.tools.reading import catalogue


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
        writer = partial(model_writer, model, renderer, window_tokens, scenario.max_reply_tokens)
        helpers = replace(helpers, writer=partial(filler_writer, renderer) if dry_run else writer)
    context = ContextBuilder(renderer, window_tokens, tool_pool, scenario.seed, helpers)
    planner = _Planner(model, renderer, window_tokens, context, tools_given=tool_pool is not catalogue())
    cells = (planner.cell(session, *condition) for session in sessions for condition in conditions)
    return Plan(model, template, window_tokens, tuple(cells), renderer, context)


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
    def __init__(
        self, model: Model, renderer: Renderer, window_tokens: int, context: ContextBuilder, tools_given: bool
    ) -> None:
        self._model = model
        self._renderer = renderer
        self._window_tokens = window_tokens
        self._context = context
        self._tools_given = tools_given
        self._stepper = Stepper(model, renderer, window_tokens)
        self._preamble_categories = cache(lambda p: tokens_by_category(preamble_spans(renderer, p)))
        self._prompt_categories = cache(lambda p: tokens_by_category(prompt_spans(renderer, p)))

    def cell(self, session: Session, values: ConditionValues, condition: Condition) -> Cell:
        row = CellRow(
            model=self._model.name,
            session=session.name,
            condition=values,
            outcome="ok",
            window_tokens=self._window_tokens,
            preamble_inferred=session.preamble_inferred,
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
        if cell.condition.tool_descriptions == "file" and not self._tools_given:
            # A tool of the catalogue with the same name would pass for the user's own wording.
            raise CannotBuild('tool_descriptions = "file" needs your own definitions; give them with --tools')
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
        steps = self._renderer.checked(lambda: tuple(self._stepper.steps(requests, cell)))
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
        futile = {s.request: size for s in turns if (size := len(s.prompt.tokens)) > rule.threshold_tokens}
        if looping := sorted(turn for turn in futile if turn + 1 in futile):
            facts["outcome"] = "compaction_loop"
            facts["reason"] = (
                f"from request {looping[0]} compaction fires again and again: the preamble, a summary and "
                f"the recent messages still take {futile[looping[0]]:,} tokens, over the "
                f"{rule.threshold_tokens:,} that the reserve leaves"
            )
        return facts


def _lacks_a_tool(request: Request, recorded: Request) -> bool:
    """A call of a tool that the recording did not offer either is not held against a step."""
    gone = {tool.name for tool in recorded.preamble.tools} - {tool.name for tool in request.preamble.tools}
    return request.reply is not None and any(call.name in gone for call in request.reply.calls)
