"""Keeps one worker at a time, with whichever settings the next piece of work needs."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from harness.costs.memory import Settings
from harness.costs.ops import Clear, Drop, Op, Save
from harness.engines.worker import EngineStopped, Refused, Worker
from harness.errors import UserError
from harness.experiment.plan import Load
from harness.models.model import Model
from harness.models.weights import Weights
from harness.prompts.tokens import Tokens

DECODE_TOKENS = 5


class Host:
    def __init__(self, model: Model, weights: Weights, budget_bytes: int) -> None:
        self.model = model
        self._weights = weights
        self.budget_bytes = budget_bytes
        self._worker: Worker | None = None
        self._settings: Settings | None = None
        self._snapshots: set[int] = set()
        self.runtime: dict[str, Any] | None = None
        """The device and threads that the engine chose, once it has run."""

    @property
    def worker(self) -> Worker:
        if self._worker is None:
            raise RuntimeError("`start` comes first")
        return self._worker

    def start(self, settings: Settings) -> None:
        """Have a warmed-up worker with these settings and nothing cached."""
        if self._worker and settings == self._settings:
            try:
                self.run((Clear(), *map(Drop, self._snapshots)))
                return
            except EngineStopped:
                pass
        self.close()
        self._worker = Worker(self.model, self._weights, settings, self.budget_bytes)
        self._settings = settings
        self.runtime = self.runtime or self._worker.describe()

    def run(self, ops: Sequence[Op]) -> float:
        try:
            seconds = self.worker.run(ops)
        except Refused as refusal:
            raise UserError(
                f"The engine does not behave as we expect of {self.model.name}: {refusal}. "
                'Try cache = ["cold"], or another model.'
            ) from refusal
        for op in ops:
            if isinstance(op, Save):
                self._snapshots.add(op.key)
            elif isinstance(op, Drop):
                self._snapshots.remove(op.key)
        return seconds

    def load(self, kind: Load) -> tuple[float, bool | None]:
        """The seconds that it took, and whether the file was in the page cache."""
        if kind == "disk":
            load = self.worker.restore_from_disk()
        else:
            self._snapshots.clear()
            load = self.worker.restart() if kind == "restart" else self.worker.reload()
        return load.seconds, load.page_cached

    def token_seconds(self, tokens: Tokens) -> float:
        """The typical time to generate one token at the present depth. The tokens stay cached."""
        return median(self.worker.time_decode(tokens))

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
        self._snapshots.clear()
