"""What a model's reply to a decision counts as."""

from dataclasses import dataclass

from harness.experiment.decisions import TOOL_NAME, Decision
from harness.prompts.calls import written_call_name
from harness.results.rows import ChoiceDetail, ChoiceOutcome, ChoiceRow
from harness.sessions.model import ToolCall
from harness.sessions.tasks import is_tasks
from harness.tools.parameters import parameter_names


@dataclass(frozen=True)
class Answer:
    outcome: ChoiceOutcome
    output: str = ""
    """What the model wrote. It may quote the session, so it never reaches a row."""
    name: str | None = None
    detail: ChoiceDetail | None = None
    probabilities: dict[str, float] | None = None


def name_outcome(decision: Decision, name: str) -> ChoiceOutcome:
    tool = decision.tools.get(name)
    if tool is None:
        return "unknown_tool"
    if decision.is_right(name):
        return "exact" if name in decision.expected else "twin"
    return "near_miss" if tool.near_miss_of and decision.is_right(tool.near_miss_of) else "wrong_tool"


def judge_call(decision: Decision, call: ToolCall, output: str) -> Answer:
    outcome = name_outcome(decision, call.name)
    if outcome in ("exact", "twin") and not _arguments_fit(decision, call):
        outcome = "bad_arguments"
    return Answer(outcome, output, call.name)


def judge_text(decision: Decision, output: str, detail: ChoiceDetail | None = None) -> Answer:
    """For a reply in which the parser found no call."""
    if name := written_call_name(output, decision.tools):
        return Answer("malformed", output, name, "plain_text")
    return Answer("no_call" if decision.expected else "exact", output, None, detail)


def _arguments_fit(decision: Decision, call: ToolCall) -> bool:
    """A schema alone lets through the other twin's parameters where they are all optional."""
    tool = decision.tools[call.name]
    twins = (t for t in decision.tools.values() if decision.job_of(t.name) == decision.job_of(tool.name))
    others = {name for twin in twins for name in (*parameter_names(twin), *twin.renamed_parameters)}
    others.difference_update(parameter_names(tool))
    return tool.accepts(call.arguments) and others.isdisjoint(call.arguments)


def choice_row(decision: Decision, answer: Answer, preamble_tokens: int | None = None) -> ChoiceRow:
    cell, name = decision.cell, answer.name or ""
    absent = decision.expected and not any(map(decision.is_right, decision.tools))
    return ChoiceRow(
        model=cell.row.model,
        session=cell.session.name,
        condition=decision.values,
        decision=decision.name,
        mode=decision.mode,
        arm=decision.arm,
        labelled=is_tasks(cell.session),
        tool_order=decision.tool_order,
        preamble_inferred=cell.row.preamble_inferred,
        prompt_tokens=len(decision.prompt.tokens),
        preamble_tokens=preamble_tokens,
        tools_offered=len(decision.tools),
        expected=list(decision.expected),
        chosen=name if name in decision.tools and TOOL_NAME.fullmatch(name) else None,
        outcome=answer.outcome,
        detail="tool_absent" if absent else answer.detail,
        probabilities=answer.probabilities,
    )
