"""Takes the readings that a profile is made from, on the plan's own text."""

from collections.abc import Callable, Iterator, Sequence

from harness.costs.memory import predict_memory, snapshot_bytes, step_tokens
from harness.costs.ops import Clear, Drop, Feed, Op, Restore, Rewind, Save
from harness.costs.profile import Reading, probe_sizes, snapshot_kind
from harness.experiment.generation import can_rewind
from harness.experiment.host import DECODE_TOKENS, Host
from harness.experiment.plan import Cell, longest_prompt
from harness.models.model import Model

# Waiting for a GPU after each step stalls its pipeline, so steps are sized to make that negligible.
_PASS_STEP_SECONDS = 0.25
_PROBE_SECONDS, _MAX_PROBE_REPEATS = 0.1, 5
_LOAD_REPEATS = 3
_WARM_UP_TOKENS = 512
_MARK, _SPARE = -1, -2


class Profiler:
    def __init__(self, model: Model, cells: Sequence[Cell]) -> None:
        steps = [step for cell in cells for step in cell.steps if step.script]
        window_tokens = cells[0].settings.window_tokens
        self.step_tokens = step_tokens(model.engine, cells[0].settings)
        self.text = longest_prompt(cells)
        self._sizes = probe_sizes(
            (feed for step in steps for feed in step.feeds), model.engine, self.step_tokens
        )
        ops = (op for step in steps if step.script for op in step.script.prefill)
        self._snapshots = {snapshot_kind(op): op for op in ops if isinstance(op, Save | Restore)}
        self._loads = {step.load for step in steps if step.load}
        # An empty cache cannot be saved, so the first stop is a token in.
        last_tokens = max(1, min(len(self.text), window_tokens - max(DECODE_TOKENS, *self._sizes)))
        # The middle one falls between whole batches where it can, so that the pass need not be repeated.
        middle_tokens = last_tokens // (2 * self.step_tokens) * self.step_tokens or last_tokens // 2
        self._stations = sorted({1, min(1 + middle_tokens, last_tokens), last_tokens})
        self._rewinds = can_rewind(model)
        self._marks_partly = model.shape.layers is not None and model.engine == "llama"
        self._model, self._settings = model, cells[0].settings
        self.page_cached: dict[str, bool | None] = {}

    @property
    def signature(self) -> list[object]:
        """What a round covers."""
        return [self._sizes, self._stations, sorted(self._snapshots), sorted(self._loads)]

    @property
    def peak_bytes(self) -> int | None:
        """Predicted. Whole batches at full depth, and spare snapshots, can outgrow any request."""
        held = [] if self._rewinds else [self._marks_partly]
        held += [all(op.partial for op in self._snapshots.values())] if self._snapshots else []
        sizes = (snapshot_bytes(self._model, self._settings, len(self.text), partial) for partial in held)
        return predict_memory(
            self._model,
            self._settings,
            depth_tokens=0,
            new_tokens=len(self.text),
            retained_bytes=sum(filter(None, sizes)),
        ).peak_bytes

    @property
    def feeds(self) -> list[Feed]:
        """Roughly what one round feeds, for estimates of its cost."""
        probes = [Feed(self.text[:size], depth) for depth in self._stations for size in self._sizes]
        return [Feed(self.text, 0), *probes]

    def measure(self, host: Host, advance: Callable[[Feed], None], probes: bool) -> Iterator[Reading]:
        """One round: a pass over the text, stopping at its start, middle and end for probes."""
        for load in sorted(self._loads - {"disk"}) if probes else ():
            for _ in range(_LOAD_REPEATS):
                seconds, self.page_cached[load] = host.load(load)
                yield Reading(load, 0, 0, seconds)
        # The first batch compiles kernels and touches the scratch memory.
        host.run((Feed(self.text[: min(self.step_tokens, _WARM_UP_TOKENS)], 0), Clear()))
        depth_tokens, batches, passed = 0, 1, False
        for station in self._stations:
            while depth_tokens < station:
                size_tokens = min(batches, (station - depth_tokens) // self.step_tokens) * self.step_tokens
                end_tokens = depth_tokens + size_tokens if size_tokens else station
                feed = Feed(self.text[depth_tokens:end_tokens], depth_tokens, False)
                seconds = host.run((feed,))
                if size_tokens:
                    yield Reading("pass", depth_tokens, size_tokens, seconds)
                    passed = True
                    batches = int(_PASS_STEP_SECONDS / seconds * size_tokens / self.step_tokens) + 1
                depth_tokens = end_tokens
                advance(feed)
            if probes:
                yield from self._probe(host, station, advance)
        if not passed and self.step_tokens <= len(self.text):
            seconds = host.run((Clear(), Feed(self.text[: self.step_tokens], 0, False)))
            yield Reading("pass", 0, self.step_tokens, seconds)

    def _probe(self, host: Host, depth_tokens: int, advance: Callable[[Feed], None]) -> Iterator[Reading]:
        """Time each kind of step at this depth, going back to it after each."""
        rewinds, partial = self._rewinds, self._marks_partly
        undo = Rewind(depth_tokens) if rewinds else Restore(_MARK, depth_tokens, partial)
        host.run(() if rewinds else (Save(_MARK, depth_tokens, partial),))

        def timed(kind: str, *ops: Op, tokens: int = 1) -> Iterator[Reading]:
            spent_seconds = 0.0
            for _ in range(_MAX_PROBE_REPEATS):
                seconds = host.run(ops)
                host.run((undo, *(Drop(op.key) for op in ops if isinstance(op, Save))))
                yield Reading(kind, depth_tokens, tokens, seconds)
                if (spent_seconds := spent_seconds + seconds) > _PROBE_SECONDS:
                    return

        for size_tokens in self._sizes:
            feed = Feed(self.text[-size_tokens:], depth_tokens, False)
            yield from timed("batch", feed, tokens=size_tokens)
            advance(feed)
        final = Feed(self.text[-1:], depth_tokens)
        yield from timed("final", final)
        for kind, op in self._snapshots.items():
            save = Save(_SPARE, depth_tokens, op.partial)
            if isinstance(op, Save):
                yield from timed(kind, save, final)
            else:
                host.run((save,))
                yield from timed(kind, Restore(_SPARE, depth_tokens, op.partial), final)
                host.run((Drop(_SPARE),))
        if "disk" in self._loads:
            seconds, self.page_cached["disk"] = host.load("disk")
            yield Reading("disk", depth_tokens, 0, seconds)
        yield Reading("token", depth_tokens, 1, host.token_seconds(self.text[-DECODE_TOKENS:]))
        host.run((undo,) if rewinds else (undo, Drop(_MARK)))
