"""The decisions of a run: one seeded sample, put under every condition and its control."""

import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import get_args

from harness.context.builder import TOOL_AXES
from harness.context.condition import CannotBuild, Condition
from harness.context.twinning import originals_of
from harness.experiment.asking import Query, answer_values, answering_cells, in_cache_order
from harness.experiment.plan import Cell, Plan
from harness.experiment.scenario import Scenario
from harness.results.rows import ChoiceMode, ConditionValues
from harness.sessions.model import Message, Preamble, Request
from harness.sessions.tasks import is_tasks
from harness.tools.definition import Tool
from harness.tools.twins import TwinKind

TOOL_NAME = re.compile(r"[\w.:-]{1,128}")
_DEFAULT_ORDERS = 4


@dataclass(frozen=True)
class Decision(Query):
    name: str
    values: ConditionValues
    mode: ChoiceMode
    arm: str
    tool_order: int
    expected: tuple[str, ...]
    originals: Mapping[str, str]
    """Each twin's name to its original's."""
    recorded_reply_tokens: int

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.prompt.preamble.tools}

    @property
    def subject(self) -> tuple[str, ChoiceMode]:
        return self.name, self.mode

    def job_of(self, name: str) -> str:
        return self.originals.get(name, name)

    def is_right(self, name: str) -> bool:
        return self.job_of(name) in map(self.job_of, self.expected)


def plan_decisions(plan: Plan, scenario: Scenario) -> list[Decision]:
    decisions = plan.renderer.checked(lambda: list(_Sample(plan, scenario).decisions()))
    return in_cache_order(sorted(decisions, key=lambda decision: decision.mode))


class _Sample:
    def __init__(self, plan: Plan, scenario: Scenario) -> None:
        self._plan, self._scenario = plan, scenario
        sessions = list(dict.fromkeys(cell.session for cell in plan.cells))
        sessions = list(filter(is_tasks, sessions)) or sessions
        points = [(s, turn) for s in sessions for turn, r in enumerate(s.requests) if _can_be_scored(r)]
        # Shuffled whole, so that a smaller sample is part of every larger one.
        random.Random(scenario.seed).shuffle(points)
        self._ranks = {point: rank for rank, point in enumerate(points[: scenario.max_decisions])}
        self._sessions = {session for session, _ in self._ranks}
        offers = {tuple(getattr(cell.condition, axis) for axis in TOOL_AXES) for cell in plan.cells}
        self._orders = scenario.tool_orders or (_DEFAULT_ORDERS if len(offers) > 1 else 1)
        self._rotated = cache(self._rotate)
        self._originals = cache(originals_of)

    def decisions(self) -> Iterator[Decision]:
        for cell in answering_cells(cell for cell in self._plan.cells if cell.session in self._sessions):
            for arm, requests in self._arms(cell):
                # One order at a time, since the renderer is quick on a prompt that extends the last.
                sampled = [(self._ranks.get((cell.session, r.position)), r) for r in requests]
                for order in range(self._orders):
                    for rank, request in sampled:
                        if rank is not None and rank % self._orders == order:
                            yield from self._decide(cell, arm, rank, request)

    def _arms(self, cell: Cell) -> Iterator[tuple[str, tuple[Request, ...]]]:
        condition = cell.condition
        yield "main", self._plan.context.requests(cell.session, condition)
        if control := control_of(condition):
            try:
                yield "unrelated", self._plan.context.requests(cell.session, self._shared(cell, control))
            except CannotBuild:
                return  # The condition is then compared with the baseline alone.

    def _shared(self, cell: Cell, control: Condition) -> Condition:
        """Kinds of twin that are as long as each other have one control, which is then run once."""
        context, size_tokens = self._plan.context, self._plan.renderer.preamble_tokens
        wanted_tokens = size_tokens(context.first_preamble(cell.session, cell.condition))
        for kind in get_args(TwinKind):
            other = control.model_copy(update={"twin_kind": kind})
            if (
                abs(size_tokens(context.first_preamble(cell.session, other)) - wanted_tokens)
                <= control.duplicate_tools
            ):
                return other
        return control

    def _decide(self, cell: Cell, arm: str, rank: int, request: Request) -> Iterator[Decision]:
        recorded, order = cell.session.requests[request.position], rank % self._orders
        originals = self._originals(recorded.preamble, request.preamble)
        expected = _called(recorded.reply) if recorded.acceptable is None else recorded.acceptable
        offered = {originals.get(tool.name, tool.name) for tool in request.preamble.tools}
        if recorded.acceptable is None and offered.isdisjoint(originals.get(name, name) for name in expected):
            # A step that takes a tool away may have turned its calls into those of another.
            expected = _called(request.reply) or expected
        limit = self._scenario.max_generated
        wanted = {"generate": limit is None or rank < limit, "probability": bool(expected)}
        for mode in filter(wanted.get, self._scenario.choice_modes):
            yield Decision(
                cell=cell,
                name=f"{cell.session.name}#{request.position}",
                values=answer_values(cell),
                mode=mode,
                arm=arm,
                tool_order=order,
                prompt=self._plan.renderer.prompt(self._rotated(request.preamble, order), request.messages),
                expected=expected,
                originals=originals,
                recorded_reply_tokens=len(self._plan.renderer.reply(request.reply)) if request.reply else 0,
            )

    def _rotate(self, preamble: Preamble, order: int) -> Preamble:
        shift = order * len(preamble.tools) // self._orders
        return replace(preamble, tools=preamble.tools[shift:] + preamble.tools[:shift]) if shift else preamble


def control_of(condition: Condition) -> Condition | None:
    """Twins that replace their originals add nothing, so the baseline is their control."""
    if condition.duplicate_tools:
        beside = condition.twin_placement == "beside"
        return condition.model_copy(update={"twin_placement": "control"}) if beside else None
    return condition.model_copy(update={"own_twins": "control"}) if condition.own_twins == "beside" else None


def _called(reply: Message | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call.name for call in reply.calls)) if reply else ()


def _can_be_scored(request: Request) -> bool:
    """A recorded call of no offered tool cannot be matched, and a garbled name may quote the session."""
    offered = {tool.name for tool in request.preamble.tools if TOOL_NAME.fullmatch(tool.name)}
    return bool(request.reply and offered and offered.issuperset(_called(request.reply)))
