"""Answers decisions with a model in our own worker, by generating or by reading probabilities."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from harness.engines.worker import EngineStopped
from harness.experiment.decisions import Decision
from harness.experiment.generation import Generator, reply_opening
from harness.experiment.host import Host
from harness.experiment.plan import Plan
from harness.experiment.probability import name_probabilities
from harness.experiment.scenario import Scenario
from harness.experiment.scoring import Answer, judge_call, judge_text, name_outcome
from harness.prompts.calls import Syntax, syntax_of
from harness.prompts.naming import Naming
from harness.sessions.tasks import is_tasks

# The figure that we report is the right names' probability, so only those are followed far down.
RIGHT_FLOOR, OTHER_FLOOR = 0.002, 0.1
_HINTS_KEPT = 4
# No shipped task needs half of this, and small models can repeat themselves without end inside a call.
_TASK_CALL_TOKENS = 128


class EngineResponder:
    def __init__(self, host: Host, plan: Plan, scenario: Scenario, warn: Callable[[str], None]) -> None:
        self._model, self._scenario = plan.model, scenario
        self._generator = Generator(host)
        self._naming = Naming(plan.renderer)
        self._syntax = syntax_of(plan.template.template)
        self._replies: dict[str, list[list[int]]] = defaultdict(list)
        self._last_reply: list[int] = []
        if not self._syntax and "generate" in scenario.choice_modes:
            warn(f"We cannot read the tool calls of {plan.model.name}, so what it generates is not scored.")

    def __call__(self, decision: Decision) -> Answer:
        if not decision.fits:
            return Answer("overflow")
        try:
            if decision.mode == "probability":
                return self._weigh(decision)
            return self._generate(decision, self._syntax) if self._syntax else Answer("unparsed_syntax")
        except EngineStopped as stopped:
            return Answer(stopped.outcome)

    def _generate(self, decision: Decision, syntax: Syntax) -> Answer:
        """Until the first call is complete, the reply ends, or a limit is reached."""
        settings, prompt, tokenizer = decision.cell.settings, decision.prompt, self._model.tokenizer
        thinking = reply_opening(prompt)
        limit_tokens = min(self._scenario.max_reply_tokens, settings.window_tokens - len(prompt.tokens))
        earlier = self._replies[decision.name]
        hints = [*earlier, self._last_reply]
        earlier[:] = [[], *earlier[:_HINTS_KEPT]]
        output = ""
        for ids in self._generator.reply(settings, prompt, limit_tokens, hints):
            earlier[0] = self._last_reply = ids
            output, ended = thinking + tokenizer.decode(ids), ids[-1] in self._model.stop_ids
            prose, call_text = syntax.split(output)
            if len(tokenizer.encode(prose)) > self._scenario.max_prose_tokens:
                return judge_text(decision, output, "prose_limit")
            try:
                if call := syntax.first_call(output, decision.tools):
                    return judge_call(decision, call, output)
            except ValueError:
                if ended:
                    return Answer("malformed", output)
                if is_tasks(decision.cell.session) and len(tokenizer.encode(call_text)) > _TASK_CALL_TOKENS:
                    return Answer("cut_off", output)
            if ended:
                return judge_text(decision, output)
        return Answer("cut_off" if limit_tokens == self._scenario.max_reply_tokens else "overflow", output)

    def _weigh(self, decision: Decision) -> Answer:
        settings, prompt = decision.cell.settings, decision.prompt
        if not decision.tools:
            return Answer("no_call", probabilities={})
        opening, paths = self._naming.paths(prompt, decision.tools)
        if len(prompt.tokens) + len(opening) + max(map(len, paths.values())) > settings.window_tokens:
            return Answer("overflow")
        floors = {name: RIGHT_FLOOR if decision.is_right(name) else OTHER_FLOOR for name in paths}
        logits_after = cache(lambda path: self._generator.logits(settings, prompt, opening + path))
        by_name, unresolved = name_probabilities(paths, logits_after, floors)
        if max(by_name.values(), default=0) < OTHER_FLOOR:
            # The likeliest name may be among those that were left.
            by_name, unresolved = name_probabilities(paths, logits_after, dict.fromkeys(paths, RIGHT_FLOOR))
        by_outcome: dict[str, float] = defaultdict(float, unresolved=unresolved)
        for name, probability in by_name.items():
            by_outcome[name_outcome(decision, name)] += probability
        by_outcome["unknown_tool"] = max(0.0, 1 - sum(by_outcome.values()))
        ranked = sorted(by_name, key=lambda name: -by_name[name])
        return Answer(
            name_outcome(decision, ranked[0]) if ranked else "unknown_tool",
            "\n".join(f"{by_name[name]:.4f} {name}" for name in ranked) or "No offered name is likely.",
            next(iter(ranked), None),
            probabilities={outcome: round(probability, 6) for outcome, probability in by_outcome.items()},
        )
