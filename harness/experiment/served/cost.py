"""Sends every request of a plan's cells, in the cache state that each asks for."""

import random
from collections.abc import Sequence
from dataclasses import replace

from harness.context.cache_states import subagent_request
from harness.context.condition import Condition
from harness.engines.servers.process import watched
from harness.experiment.plan import Cell, Plan, Step
from harness.experiment.progress import Progress, effort
from harness.experiment.replay import stretches
from harness.experiment.request_rows import CellRows
from harness.experiment.scenario import Scenario
from harness.experiment.served.conversation import Conversation
from harness.experiment.served.sender import NoAnswer, Sender
from harness.results.folder import RunFolder, key_of
from harness.results.rows import RequestRow
from harness.sessions.model import Message

_SERVER_SETTINGS = ("kv_bits", "prefill_step_tokens", "cache_policy")
_FINAL = ("ok", "overflow", "truncated")
_PRIMER = (Message("user", "Ready?"),)


def supported(sender: Sender, allow_unload: bool) -> Plan:
    """The plan, without the steps of cells whose prompts or state cannot be made on this server."""

    def checked(cell: Cell) -> Cell:
        reason = cell.steps and _obstacle(cell, sender, allow_unload)
        return cell.skipped("unsupported", reason) if reason else cell

    return replace(sender.plan, cells=tuple(map(checked, sender.plan.cells)))


def _obstacle(cell: Cell, sender: Sender, allow_unload: bool) -> str | None:
    condition, server = cell.condition, sender.server
    if not sender.takes_tools and any(step.prompt.preamble.tools for step in cell.steps):
        return "the server refuses or drops tools; give it a chat template that keeps them"
    for axis in _SERVER_SETTINGS:
        if getattr(condition, axis) != getattr(Condition(), axis):
            return f"{axis} is fixed when a server starts"
    if condition.cache == "disk":
        return "we cannot make a server restore its cache from a file"
    if condition.cache in ("restart", "model_switch") and not (server.can_reload and allow_unload):
        if server.can_reload:
            return "it would unload the model; give --allow-unload to let it"
        return "we cannot make this server load its model again"
    return None


def send_requests(
    sender: Sender,
    plan: Plan,
    scenario: Scenario,
    folder: RunFolder,
    progress: Progress,
    budget_bytes: int | None,
) -> None:
    shuffler = random.Random(scenario.seed)
    saved = {key_of(row) for row in folder.rows(RequestRow) if row.outcome in _FINAL}
    makers = [CellRows(plan.model, cell) for cell in plan.replayed_cells]
    jobs = [
        (rows, repeat, steps, missing)
        for repeat in range(scenario.repeats)
        # A cell's requests stay in order, since a count that stops growing is what shows truncation.
        for rows in shuffler.sample(makers, len(makers))
        for steps in stretches(rows.cell.steps)
        if (missing := {step for step in steps if key_of(rows.counted(step, repeat)) not in saved})
    ]
    total = effort(feed for _, _, steps, _ in jobs for step in steps for feed in step.all_feeds)
    with progress.phase(f"Sending {sum(len(job[2]) for job in jobs):,} requests to {plan.model.name}", total):
        for rows, repeat, steps, missing in jobs:
            _send_stretch(sender, rows, repeat, steps, missing, folder, progress, budget_bytes)


def _send_stretch(
    sender: Sender,
    rows: CellRows,
    repeat: int,
    steps: Sequence[Step],
    missing: set[Step],
    folder: RunFolder,
    progress: Progress,
    budget_bytes: int | None,
) -> None:
    """Saved requests are sent again all the same, because the later ones need the cache they leave."""
    sender.check_alive()
    conversation, failed = Conversation(sender), False
    for step in steps:
        row = replace(rows.counted(step, repeat, "not_reached"), shared_tokens=None)
        if step.script and not failed:
            try:
                row = _measured(row, step, rows.cell, sender, conversation, budget_bytes)
            except NoAnswer as failure:
                outcome = "server_error" if failure.outcome == "malformed" else failure.outcome
                row = replace(row, outcome=outcome, server_prompt_tokens=failure.server_tokens)
            failed = row.outcome not in _FINAL
        if step in missing:
            folder.append(row)
        progress.fed(*step.all_feeds)


def _measured(
    row: RequestRow,
    step: Step,
    cell: Cell,
    sender: Sender,
    conversation: Conversation,
    budget_bytes: int | None,
) -> RequestRow:
    renderer, process, load_seconds, primed = sender.plan.renderer, sender.server.process, None, None
    with sender.answered():
        if step.load:
            load_seconds = sender.server.reload()
        if step.setup and cell.condition.cache == "warm":
            primed = conversation.send(renderer.prompt(step.prompt.preamble, _PRIMER))
        if step.setup and cell.condition.cache == "subagent":
            other = subagent_request(step.request, sender.plan.window_tokens, renderer)
            conversation.send(renderer.prompt(other.preamble, other.messages))
    with watched(process) as samples:
        sent = conversation.send(step.prompt)
    reply, peak_bytes, verified = sent.reply, max(samples, default=None), (primed or sent).cold_verified
    row = replace(
        row,
        prompt_tokens=sent.prompt_tokens,
        our_prompt_tokens=sent.our_tokens,
        server_prompt_tokens=reply.prompt_tokens,
        shared_tokens=sent.shared_tokens,
        reused_tokens=reply.cached_tokens,
        cold_verified=verified,
    )
    if verified is False:
        return replace(row, outcome="not_cold")
    return replace(
        row,
        outcome="ok",
        timing="measured",
        prefill_seconds=sent.seconds,
        prefill_clock=sent.clock,
        first_token_seconds=reply.first_token_seconds,
        load_seconds=load_seconds,
        memory="measured" if peak_bytes else None,
        peak_bytes=peak_bytes,
        headroom_bytes=budget_bytes - peak_bytes if budget_bytes and peak_bytes else None,
    )
