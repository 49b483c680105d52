"""Tool choice: at recorded decision points, generate the call and compare it with the recording."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.costs.cache import Cache, open_cache
from harness.costs.memory import Settings
from harness.engines.worker import EngineStopped
from harness.experiment.bench import Bench
from harness.experiment.host import Host
from harness.experiment.plan import Cell, Plan, Step, turns_of
from harness.prompts.calls import Syntax, syntax_of
from harness.prompts.probing import opens_thinking
from harness.prompts.tokens import Tokens
from harness.results.folder import key_of
from harness.results.rows import ChoiceOutcome, ChoiceRow, ConditionValues
from harness.sessions.model import Request, Session, ToolCall
from harness.tools.definition import Tool

# These change what a request costs but not what the model answers.
_COST_AXES = ("cache", "cache_event_every", "cache_policy", "prefill_step_tokens")
_TOKENS_BETWEEN_LOOKS = 4
_TOOL_NAME = re.compile(r"[\w.:-]{1,128}")


@dataclass(frozen=True)
class Decision:
    cell: Cell
    name: str
    values: ConditionValues
    step: Step
    expected: tuple[str, ...]

    def row(self, outcome: ChoiceOutcome, chosen: str | None = None) -> ChoiceRow:
        return ChoiceRow(
            model=self.cell.row.model,
            session=self.cell.session.name,
            condition=self.values,
            decision=self.name,
            preamble_inferred=self.cell.row.preamble_inferred,
            prompt_tokens=len(self.step.prompt.tokens),
            tools_offered=len(self.step.prompt.preamble.tools),
            expected=list(self.expected),
            chosen=chosen,
            outcome=outcome,
        )


def _can_be_scored(request: Request) -> bool:
    """A recorded call of no offered tool cannot be matched, and a garbled name may quote the session."""
    offered = {tool.name for tool in request.preamble.tools if _TOOL_NAME.fullmatch(tool.name)}
    return bool(request.reply and offered and all(call.name in offered for call in request.reply.calls))


def plan_decisions(plan: Plan, sessions: Sequence[Session], limit: int | None, seed: int) -> list[Decision]:
    """The same seeded sample of decisions under every condition, so that conditions can be paired."""
    points = [
        (s, turn) for s in sessions for turn, request in enumerate(s.requests) if _can_be_scored(request)
    ]
    chosen = set(random.Random(seed).sample(points, min(limit or len(points), len(points))))
    decisions, seen = [], set()
    for cell in plan.cells:
        values = {axis: value for axis, value in cell.values.items() if axis not in _COST_AXES}
        if not cell.steps or (key := (cell.session, *values.items())) in seen:
            continue
        seen.add(key)
        for step in cell.steps:
            reply = cell.session.requests[step.request].reply
            if step.kind == "turn" and reply and (cell.session, step.request) in chosen:
                expected = tuple(dict.fromkeys(call.name for call in reply.calls))
                decisions.append(
                    Decision(cell, f"{cell.session.name}#{step.request}", values, step, expected)
                )
    return decisions


def measure_choices(plan: Plan, sessions: Sequence[Session], bench: Bench) -> None:
    syntax, scenario = syntax_of(plan.template.template), bench.scenario
    if not syntax:
        bench.progress.warn(
            f"We cannot read the tool calls of {plan.model.name}, so its choices are not scored."
        )
    saved = {
        key_of(row) for row in bench.folder.rows(ChoiceRow) if row.outcome not in ("out_of_memory", "crashed")
    }
    decisions = plan_decisions(plan, sessions, scenario.max_decisions, scenario.seed)
    decisions = [decision for decision in decisions if key_of(decision.row("exact")) not in saved]
    with bench.progress.phase(
        f"Generating {len(decisions)} tool choices on {plan.model.name}", len(decisions)
    ):
        chooser = _Chooser(bench.host, scenario.max_reply_tokens)
        for decision in decisions:
            bench.folder.append(
                chooser.choose(decision, syntax) if syntax else decision.row("unparsed_syntax")
            )
            bench.progress.advance(1)


class _Chooser:
    def __init__(self, host: Host, max_reply_tokens: int) -> None:
        self._host, self._model, self._max_reply_tokens = host, host.model, max_reply_tokens
        self._caches: dict[Settings, Cache] = {}

    def choose(self, decision: Decision, syntax: Syntax) -> ChoiceRow:
        settings, prompt = decision.cell.settings, decision.step.prompt
        if not decision.step.script:
            return decision.row("overflow")
        try:
            if settings not in self._caches:
                self._host.start(settings)
                self._caches = {settings: open_cache("checkpoints", self._model, settings)}
            script = self._caches[settings].serve(prompt.tokens, Tokens(), turns_of(prompt))
            self._host.run((*script.prefill, *script.after))
            return self._generate(decision, syntax)
        except EngineStopped as stopped:
            self._caches.clear()
            return decision.row(stopped.outcome)

    def _generate(self, decision: Decision, syntax: Syntax) -> ChoiceRow:
        """Generate greedily until the first call is complete, the reply ends, or the limit is reached."""
        settings, prompt = decision.cell.settings, decision.step.prompt
        tools = {tool.name: tool for tool in prompt.preamble.tools}
        # Some templates end the prompt inside a think block, where a call is only a draft.
        thinking = "<think>" if opens_thinking(prompt.text) else ""
        limit_tokens = min(self._max_reply_tokens, settings.window_tokens - len(prompt.tokens))
        ids: list[int] = []
        while len(ids) < limit_tokens:
            new = self._host.worker.generate(
                min(_TOKENS_BETWEEN_LOOKS, limit_tokens - len(ids)), self._model.stop_ids
            )
            self._caches[settings].note_generated(Tokens.of(new))
            ids += new
            ended = ids[-1] in self._model.stop_ids
            try:
                call = syntax.first_call(thinking + self._model.tokenizer.decode(ids), tools)
            except ValueError:
                if ended:
                    return decision.row("malformed")
                continue
            if call:
                return decision.row(
                    classify(call, decision.expected, tools),
                    call.name if call.name in tools and _TOOL_NAME.fullmatch(call.name) else None,
                )
            if ended:
                return decision.row("no_call" if decision.expected else "exact")
        return decision.row("cut_off" if limit_tokens == self._max_reply_tokens else "overflow")


def classify(call: ToolCall, expected: Sequence[str], tools: dict[str, Tool]) -> ChoiceOutcome:
    tool = tools.get(call.name)
    if tool is None:
        return "unknown_tool"
    if tool.name not in expected and tool.twin_of not in expected:
        return "wrong_tool"
    if not tool.accepts(call.arguments):
        return "bad_arguments"
    return "exact" if tool.name in expected else "twin"
