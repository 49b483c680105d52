"""Tool choice: puts each decision to a model, and saves the rows and the misses."""

from collections.abc import Callable

from harness.experiment.decisions import Decision, plan_decisions
from harness.experiment.plan import Plan
from harness.experiment.progress import Progress
from harness.experiment.scenario import Scenario
from harness.experiment.scoring import Answer, choice_row
from harness.results.folder import RunFolder, key_of
from harness.results.misses import save_miss
from harness.results.rows import RETRIED, RIGHT, ChoiceRow

Responder = Callable[[Decision], Answer]


def measure_choices(
    plan: Plan, scenario: Scenario, respond: Responder, folder: RunFolder, progress: Progress
) -> None:
    saved = {key_of(row) for row in folder.rows(ChoiceRow) if row.outcome not in RETRIED}
    decisions = [
        d for d in plan_decisions(plan, scenario) if key_of(choice_row(d, Answer("exact"))) not in saved
    ]
    answers: dict[object, Answer] = {}
    with progress.phase(f"Making {len(decisions):,} tool choices on {plan.model.name}", len(decisions)):
        for decision in decisions:
            # Decoding is greedy, so two conditions with one prompt have one answer.
            same = (decision.name, decision.mode, decision.cell.settings.kv_bits, decision.prompt.texts)
            answer = answers[same] = answers.get(same) or respond(decision)
            row = choice_row(decision, answer, plan.renderer.preamble_tokens(decision.prompt.preamble))
            if row.outcome not in RIGHT and answer.output:
                save_miss(folder.info, row, decision.prompt.text, answer.output)
            folder.append(row)
            progress.advance(1)
