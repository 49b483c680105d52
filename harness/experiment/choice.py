"""Tool choice: puts each decision to a model, and saves the rows and the misses."""

from collections.abc import Callable

from harness.experiment.asking import answer_each, unanswered
from harness.experiment.decisions import Decision, plan_decisions
from harness.experiment.plan import Plan
from harness.experiment.progress import Progress
from harness.experiment.scenario import Scenario
from harness.experiment.scoring import Answer, choice_row
from harness.results.folder import RunFolder
from harness.results.misses import save_miss
from harness.results.rows import RIGHT, ChoiceRow

Responder = Callable[[Decision], Answer]


def measure_choices(
    plan: Plan, scenario: Scenario, respond: Responder, folder: RunFolder, progress: Progress
) -> None:
    def save(decision: Decision, answer: Answer) -> None:
        row = choice_row(decision, answer, plan.renderer.preamble_tokens(decision.prompt.preamble))
        if row.outcome not in RIGHT and answer.output:
            save_miss(folder.info, row, decision.prompt.text, answer.output)
        folder.append(row)

    planned = plan_decisions(plan, scenario)
    left = unanswered(planned, lambda d: choice_row(d, Answer("exact")), folder.rows(ChoiceRow))
    answer_each(left, respond, save, progress, f"Making {len(left):,} tool choices on {plan.model.name}")
