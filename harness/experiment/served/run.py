"""All that a scenario measures on one server."""

from collections.abc import Callable

from harness.experiment.choice import measure_choices
from harness.experiment.inputs import Options
from harness.experiment.plan import Plan
from harness.experiment.progress import Progress
from harness.experiment.recall import ask_questions
from harness.experiment.scenario import Scenario
from harness.experiment.served.answers import ServerResponder
from harness.experiment.served.cost import send_requests, supported
from harness.experiment.served.doctor import probe_cache
from harness.experiment.served.opening import Served
from harness.experiment.served.sender import Sender
from harness.results.folder import RunFolder


def generating(scenario: Scenario) -> Scenario:
    """Without probability mode, which needs logits."""
    modes = [mode for mode in scenario.choice_modes if mode != "probability"]
    return scenario.model_copy(update={"choice_modes": modes})


def measure_served(
    served: Served,
    plan: Plan,
    scenario: Scenario,
    options: Options,
    folder: RunFolder,
    progress: Progress,
    note: Callable[..., None],
) -> None:
    sender = Sender(served, plan, progress)
    plan = supported(sender, options.allow_unload)
    folder.append(*(cell.row for cell in plan.cells))
    note(server=served.facts() | {"counts_agree": sender.exact})
    responder = ServerResponder(sender, scenario)
    if "cache_reuse" in scenario.measure:
        # Never resumed: the user runs it again to see what a change to the server did.
        note(cache_reuse=None)
        note(cache_reuse=probe_cache(sender, progress))
    if "cost" in scenario.measure:
        note(
            timing="measured",
            budget_bytes=options.budget_bytes,
            budget_source=options.budget_bytes and "--budget",
        )
        send_requests(sender, plan, scenario, folder, progress, options.budget_bytes)
    if "tool_choice" in scenario.measure:
        if "probability" in scenario.choice_modes:
            progress.warn(f"Probability mode needs logits, so it is skipped on {plan.model.name}.")
        measure_choices(plan, generating(scenario), responder.choose, folder, progress)
    if "recall" in scenario.measure:
        ask_questions(plan, scenario, responder.recall, folder, progress)
    sender.check_alive()
