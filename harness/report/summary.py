"""The summary that ends a run: what was run, its caveats, then each model's tables."""

from typing import Any

from harness.report import advice, choices, cost, gaps, recall, served
from harness.report.document import Block, Bullets, Heading, Image, Paragraph
from harness.report.labels import condition_label, counted, machine_label, unfinished_label, varied_axes
from harness.report.model import ModelResults
from harness.report.savings import tries_techniques

DETAILS_FILE = "summary-details.md"


def summarise(info: dict[str, Any], models: list[ModelResults], plots: list[list[Image]]) -> list[Block]:
    sessions = info.get("sessions") or []
    about = f"{counted(len(sessions), 'session')} on " if sessions else "On "
    blocks: list[Block] = [
        Heading((info.get("scenario") or {}).get("title") or "preamble-bench run", 1),
        Paragraph(f"{about}{machine_label(info)}."),
        Bullets(_run_caveats(info, models)),
    ]
    for model, images in zip(models, plots, strict=True):
        blocks += [Heading(model.name, 2), Paragraph(_setting(model)), *served.server_blocks(model)]
        if tries_techniques(model):
            blocks += [*advice.savings_blocks(model), Paragraph(cost.accuracy_note(model))]
            blocks.append(Paragraph(f"The other tables and plots are in {DETAILS_FILE}."))
            images = list(filter(_shows_savings, images))
        else:
            blocks += _tables(model)
        blocks += [*gaps.cell_blocks(model), *gaps.request_blocks(model), *images]
    return blocks


def details(models: list[ModelResults], plots: list[list[Image]]) -> list[Block]:
    """What a summary of techniques leaves out. Empty for any other run."""
    blocks: list[Block] = []
    for model, images in zip(models, plots, strict=True):
        if tries_techniques(model):
            others = [image for image in images if not _shows_savings(image)]
            blocks += [Heading(model.name, 1), Bullets(model.marks()), *_tables(model), *others]
    return blocks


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
