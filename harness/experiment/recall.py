"""Recall: asks a model for the facts planted in each session, and saves what its answers count as."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from harness.context.condition import CannotBuild
from harness.context.planting import VALUE, Probe, asking, plant
from harness.costs.memory import Settings
from harness.engines.worker import EngineStopped
from harness.experiment.asking import (
    Query,
    answer_each,
    answer_values,
    answering_cells,
    in_cache_order,
    unanswered,
)
from harness.experiment.bench import Bench
from harness.experiment.generation import Generator, reply_opening
from harness.experiment.plan import Plan
from harness.experiment.progress import Progress
from harness.experiment.scenario import Scenario
from harness.prompts.calls import SYNTAXES, Syntax, syntax_of, written_call_name
from harness.prompts.renderer import Prompt
from harness.prompts.template import TemplateRefusal
from harness.results.folder import RunFolder
from harness.results.rows import RecallOutcome, RecallRow
from harness.sessions.model import Session

Ask = Callable[[Prompt, Settings], str]
"""A prompt to the model's greedy reply, with any call written out in it. It may raise Unanswered."""

_ADMISSION = re.compile(
    r"(?:\bnot|n['\u2019]t|\bcannot|\bunable to|\bno|\bnever)\b[^.!?\n]{0,40}?\b"
    r"(?:know|sure|aware|recall|remember|have|see|find|found|tell|say|said|provid|mention|specif|stat(?:e|ed)\b"
    r"|given|idea|information|record|access|available|determin|defined|appear)|\b(?:unknown|unsure|unclear)\b",
    re.I,
)
# A word with a digit in it, or a quoted one, offered as the answer.
_CLAIM = re.compile(r"""(?:\A|\bis|\bwas|:)\s*(?:milestone\s+)?(?:[#\w-]*\d|["'`*]+\w)""", re.I)


class Unanswered(Exception):
    """The model gave no reply."""

    def __init__(self, outcome: RecallOutcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class Question(Query):
    probe: Probe

    @property
    def subject(self) -> Probe:
        return self.probe

    def row(self, outcome: RecallOutcome) -> RecallRow:
        return RecallRow(
            model=self.cell.row.model,
            session=self.cell.session.name,
            condition=answer_values(self.cell),
            probe=self.probe.name,
            planted_in=self.probe.planted_in,
            planted_request=self.probe.planted_request,
            in_prompt=self.probe.value in self.prompt.text,
            preamble_inferred=self.cell.row.preamble_inferred,
            prompt_tokens=len(self.prompt.tokens),
            outcome=outcome,
        )


def measure_recall(plan: Plan, bench: Bench) -> None:
    """With the model in our own worker."""
    if any(cell.condition.needs_writer for cell in plan.cells):
        # Building the questions starts a worker that writes summaries, and memory may hold only one.
        bench.host.close()
    ask = partial(_generate, Generator(bench.host), plan, bench.scenario, _syntax(plan))
    ask_questions(plan, bench.scenario, ask, bench.folder, bench.progress)


def ask_questions(plan: Plan, scenario: Scenario, ask: Ask, folder: RunFolder, progress: Progress) -> None:
    left = unanswered(plan_questions(plan, scenario), lambda q: q.row("no_answer"), folder.rows(RecallRow))
    answer_each(
        left,
        partial(_outcome, ask=ask, syntax=_syntax(plan)),
        lambda question, outcome: folder.append(question.row(outcome)),
        progress,
        f"Asking {plan.model.name} {len(left):,} questions",
    )


def plan_questions(plan: Plan, scenario: Scenario) -> list[Question]:
    @cache
    def probed(session: Session) -> list[tuple[Probe, Session]]:
        planted, probes = plant(session, scenario.recall_probes, scenario.seed)
        return [(probe, asking(planted, probe)) for probe in probes]

    def questions() -> Iterator[Question]:
        for cell in answering_cells(plan.replayed_cells):
            for probe, session in probed(cell.session):
                try:
                    last = plan.context.requests(session, cell.condition)[-1]
                    yield Question(cell, plan.renderer.prompt(last.preamble, last.messages), probe)
                except (CannotBuild, TemplateRefusal):
                    break  # The report counts the questions that each condition was asked.

    return in_cache_order(plan.renderer.checked(lambda: list(questions())))


def judge(reply: str, question: Question, syntax: Syntax) -> RecallOutcome:
    prose = syntax.split(reply)[0]
    values = {f"{letters.upper()}-{digits}" for letters, digits in VALUE.findall(prose)}
    tools = {tool.name: tool for tool in question.prompt.preamble.tools}
    if question.probe.value in values:
        return "recalled"
    if _begins_call(reply, syntax) or written_call_name(reply, tools):
        return "fetched_again"
    if _ADMISSION.search(prose):
        return "admitted_unknown"
    return "invented" if _CLAIM.search(prose) or any(value in prose for value in values) else "no_answer"


def _outcome(question: Question, ask: Ask, syntax: Syntax) -> RecallOutcome:
    if not question.fits:
        return "overflow"
    try:
        return judge(ask(question.prompt, question.cell.settings), question, syntax)
    except (Unanswered, EngineStopped) as failure:
        return failure.outcome


def _syntax(plan: Plan) -> Syntax:
    """Any syntax tells reasoning from prose, which is most of what is needed here."""
    return syntax_of(plan.template.template) or SYNTAXES[0]


def _begins_call(reply: str, syntax: Syntax) -> bool:
    try:
        return syntax.first_call(reply, {}) is not None
    except ValueError:
        return True


def _generate(
    generator: Generator, plan: Plan, scenario: Scenario, syntax: Syntax, prompt: Prompt, settings: Settings
) -> str:
    """Until the reply ends, begins a call, or reaches a limit."""
    tokenizer, reply = plan.model.tokenizer, ""
    thinking = reply_opening(prompt)
    room_tokens = settings.window_tokens - len(prompt.tokens)
    for ids in generator.reply(settings, prompt, min(scenario.max_reply_tokens, room_tokens)):
        reply = thinking + tokenizer.decode(ids)
        if (
            ids[-1] in plan.model.stop_ids
            or _begins_call(reply, syntax)
            or len(tokenizer.encode(syntax.split(reply)[0])) > scenario.max_prose_tokens
        ):
            return reply
    if room_tokens < scenario.max_reply_tokens:
        raise Unanswered("overflow")
    return reply
