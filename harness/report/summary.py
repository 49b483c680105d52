"""A report's blocks: what was run, its caveats, the comparison, each model's tables, and how to repeat it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.report import advice, choices, cost, gaps, recall, served
from harness.report.comparison import Comparison
from harness.report.comparison.display import comparison_blocks
from harness.report.document import Block, Bullets, Code, Folded, Heading, Image, Paragraph
from harness.report.labels import condition_label, counted, machine_label, unfinished_label, varied_axes
from harness.report.model import ModelResults
from harness.report.reproduce import Reproduction
from harness.report.savings import tries_techniques


@dataclass(frozen=True)
class RunPart:
    info: dict[str, Any]
    models: list[ModelResults]
    plots: list[list[Image]]
    """Each model's."""
    reproduction: Reproduction

    @property
    def title(self) -> str:
        return str((self.info.get("scenario") or {}).get("title") or "preamble-bench run")


def summarise(runs: Sequence[RunPart], comparison: Comparison, plots: list[list[Image]]) -> list[Block]:
    """What the terminal shows, and the page begins with. `plots` are the comparison's."""
    titles = {run.title for run in runs}
    blocks: list[Block] = [Heading(titles.pop() if len(titles) == 1 else f"{len(runs)} runs side by side", 1)]
    if len(runs) == 1:
        blocks += [Paragraph(_about(runs[0])), Bullets(_run_caveats(runs[0].info, runs[0].models))]
    else:
        machines = dict.fromkeys(machine_label(run.info) for run in runs)
        caveats = [
            f"Run {number}: {caveat}"
            for number, run in enumerate(runs, start=1)
            for caveat in _run_caveats(run.info, run.models)
        ]
        blocks += [Paragraph(f"{len(runs)} runs, on {'; and on '.join(machines)}."), Bullets(caveats)]
    if _leads_with(comparison):
        blocks += comparison_blocks(comparison, plots)
    if not _models_are_folded(runs, comparison):
        for name, about_model in _each_model(runs):
            blocks += [Heading(name, 2), *about_model]
    return blocks


def appendix(runs: Sequence[RunPart], comparison: Comparison) -> list[Block]:
    """What only the page has."""
    blocks: list[Block] = []
    if _models_are_folded(runs, comparison):
        blocks += [Heading("Each model", 2), *(Folded(*each) for each in _each_model(runs))]
    blocks.append(Heading("Reproduce", 2))
    for number, run in enumerate(runs, start=1):
        if len(runs) > 1:
            blocks += [Heading(f"Run {number}: {run.title}", 3), Paragraph(_about(run))]
        blocks += [
            Code(run.reproduction.command),
            Bullets(run.reproduction.notes),
            Folded("The scenario", [Code(run.reproduction.scenario_toml)]),
        ]
    return blocks


def _each_model(runs: Sequence[RunPart]) -> Iterator[tuple[str, list[Block]]]:
    for number, run in enumerate(runs, start=1):
        for model, images in zip(run.models, run.plots, strict=True):
            yield model.name + f" (run {number})" * (len(runs) > 1), _model_blocks(model, images)


def _leads_with(comparison: Comparison) -> bool:
    """One row alone is worth showing for its times, unless the run is about what techniques save."""
    if len(entries := comparison.entries) != 1:
        return bool(entries)
    return bool(comparison.groups[0].costs[entries[0]].times) and not tries_techniques(entries[0].model)


def _models_are_folded(runs: Sequence[RunPart], comparison: Comparison) -> bool:
    """Where the comparison is the result. A run that varies more than the cache has one for each model."""
    varied = {axis for model in runs[0].models for axis in varied_axes([*model.conditions.values()])}
    return len(comparison.entries) > 1 and (len(runs) > 1 or varied <= {"cache"})


def _about(run: RunPart) -> str:
    sessions = run.info.get("sessions") or []
    return (f"{counted(len(sessions), 'session')} on " if sessions else "On ") + f"{machine_label(run.info)}."


def _model_blocks(model: ModelResults, images: list[Image]) -> list[Block]:
    blocks: list[Block] = [Paragraph(_setting(model)), *served.server_blocks(model)]
    failures = [*gaps.cell_blocks(model), *gaps.request_blocks(model)]
    if not tries_techniques(model):
        return [*blocks, *_tables(model), *failures, *images]
    others = [image for image in images if not _shows_savings(image)]
    return [
        *blocks,
        *advice.savings_blocks(model),
        Paragraph(cost.accuracy_note(model)),
        *failures,
        *filter(_shows_savings, images),
        Folded("The other tables and plots", [*_tables(model), *others]),
    ]


def _shows_savings(image: Image) -> bool:
    return image.path.endswith("-savings.png")


def _tables(model: ModelResults) -> list[Block]:
    return [
        *cost.prefill_blocks(model),
        Paragraph(cost.accuracy_note(model)),
        *cost.memory_blocks(model),
        *cost.reserve_blocks(model),
        *choices.choice_blocks(model),
        *recall.recall_blocks(model),
    ]


def _run_caveats(info: dict[str, Any], models: list[ModelResults]) -> list[str]:
    caveats = []
    if unfinished := unfinished_label(info):
        caveats.append(f"{unfinished} These are partial results, and the same command resumes it.")
    if inferred := dict.fromkeys(name for model in models for name in model.inferred_sessions):
        caveats.append(
            f"Inferred preamble in {', '.join(inferred)}: none was recorded, so a stand-in was used. "
            "Give the real one with --preamble."
        )
    for session in info.get("sessions") or []:
        if skipped := session.get("skipped_lines"):
            caveats.append(f"Skipped {counted(skipped, 'unreadable line')} of {session['name']}.")
    return caveats + [f"Warning: {warning}" for warning in info.get("warnings") or []]


def _setting(model: ModelResults) -> str:
    conditions = list(model.conditions.values())
    varied = varied_axes(conditions)
    fixed = [axis for axis in conditions[0] if axis not in varied] if conditions else []
    engine, window_tokens = model.info.get("engine"), model.info.get("window_tokens")
    sentences = [
        engine and f"Engine: {engine}.",
        window_tokens and f"Window: {window_tokens:,} tokens.",
        fixed and f"Throughout: {condition_label(conditions[0], fixed)}.",
        model.template_mark,
        (note := model.info.get("template_note")) and f"The reason: {note}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)
