"""A planned request and its cost, as a row."""

from functools import cached_property
from typing import Any

from harness.costs.memory import Memory, needed_bytes
from harness.experiment.headroom import deepest_tokens
from harness.experiment.plan import Cell, Step
from harness.experiment.replay import Cost, decode_seconds
from harness.models.model import Model
from harness.results.rows import RequestOutcome, RequestRow, Source


class CellRows:
    def __init__(self, model: Model, cell: Cell, budget_bytes: int | None = None) -> None:
        self._model, self.cell, self._budget_bytes = model, cell, budget_bytes

    def counted(self, step: Step, repeat: int = 0, outcome: RequestOutcome = "ok", **cost: Any) -> RequestRow:
        """A row with what tokens alone can tell."""
        script = step.script
        return RequestRow(
            model=self._model.name,
            session=self.cell.session.name,
            request=step.request,
            kind=step.kind,
            repeat=repeat,
            condition=self.cell.values,
            outcome=outcome if script else "overflow",
            preamble_inferred=self.cell.row.preamble_inferred,
            prompt_tokens=len(step.prompt.tokens),
            preamble_tokens=step.preamble_tokens,
            reply_tokens=None if step.reply is None else len(step.reply),
            shared_tokens=script.shared_tokens if script else None,
            reused_tokens=script.reused_tokens if script and outcome == "ok" else None,
            **cost,
        )

    def costed(self, step: Step, repeat: int, cost: Cost | None, source: Source) -> RequestRow:
        if cost is None:
            return self.counted(step, repeat)
        prompt_tokens, peak_bytes = len(step.prompt.tokens), cost.memory.peak_bytes
        return self.counted(
            step,
            repeat,
            prefill_seconds=cost.prefill_seconds,
            decode_seconds=decode_seconds(step, cost.token_seconds),
            load_seconds=cost.load_seconds,
            load_page_cached=cost.load_page_cached,
            timing=source,
            memory=source if peak_bytes else None,
            peak_bytes=peak_bytes,
            needed_bytes=self._needed_bytes(step, cost.memory),
            headroom_bytes=self._budget_bytes - peak_bytes if self._budget_bytes and peak_bytes else None,
            requests_left=self._requests_left(prompt_tokens) if step.kind == "turn" else None,
            **vars(cost.memory),
        )

    def _needed_bytes(self, step: Step, memory: Memory) -> int | None:
        if self._model.engine == "mlx":
            return memory.peak_bytes
        needed = needed_bytes(
            self._model,
            self.cell.settings,
            depth_tokens=0,
            new_tokens=len(step.prompt.tokens),
            retained_bytes=memory.retained_bytes,
        )
        return needed and memory.peak_bytes and min(needed, memory.peak_bytes)

    def _requests_left(self, prompt_tokens: int) -> int | None:
        limit_tokens, growth_tokens = self._room
        return (
            max(0, int((limit_tokens - prompt_tokens) / growth_tokens))
            if limit_tokens and growth_tokens
            else None
        )

    @cached_property
    def _room(self) -> tuple[int | None, float | None]:
        limit_tokens = self._budget_bytes and deepest_tokens(self._model, self.cell, self._budget_bytes)
        return limit_tokens, self.cell.growth_tokens
