"""The names and settings of a run, as its folder may show them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from harness.errors import UserError
from harness.experiment.plan import Cell, Plan
from harness.experiment.scenario import NAME_LISTS, Scenario
from harness.privacy import public_text


def with_public_names(scenario: Scenario) -> Scenario:
    """The title and the variants' names change no prompt, so the run itself uses the masked ones."""
    names = _distinct_masks(scenario.variants)
    variants = {names[name]: table for name, table in scenario.variants.items()}
    return scenario.model_copy(update={"title": public_text(scenario.title), "variants": variants})


def public_settings(scenario: Scenario) -> dict[str, Any]:
    """The keys that can hold the user's words and do change prompts, so only their record is masked."""

    def axes(table: Mapping[str, Any]) -> dict[str, Any]:
        return {axis: masked(value) if axis in NAME_LISTS else value for axis, value in table.items()}

    return {
        "template_variables": masked(scenario.template_variables),
        "vary": axes(scenario.vary),
        "variants": {name: axes(table) for name, table in scenario.variants.items()},
        "fixed": axes(scenario.fixed),
    }


def masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {public_text(name): masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(masked, value))
    return public_text(value) if isinstance(value, str) else value


def with_public_cells(plan: Plan) -> Plan:
    labels = _distinct_masks(
        str(label) for cell in plan.cells for axis, label in cell.values.items() if axis in NAME_LISTS
    )

    def public(cell: Cell) -> Cell:
        values = {axis: labels[str(v)] if axis in NAME_LISTS else v for axis, v in cell.values.items()}
        reason = cell.row.reason
        # After the colon come a chat template's words, which can quote the session.
        if cell.row.outcome == "cannot_build" and reason and ": " in reason:
            reason = f"{reason.partition(': ')[0]} (--dry-run shows why)"
        return replace(cell, values=values, row=replace(cell.row, condition=values, reason=reason))

    return replace(plan, cells=tuple(map(public, plan.cells)))


def _distinct_masks(names: Iterable[str]) -> dict[str, str]:
    """Two conditions under one label would replace each other's rows."""
    by_mask: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if by_mask.setdefault(mask := public_text(name), name) != name:
            raise UserError(
                f"Two conditions would both be published as {mask!r}. Make them variants with plainer names."
            )
    return {name: mask for mask, name in by_mask.items()}
