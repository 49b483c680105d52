"""Time from a profile: what any engine step costs, given readings of a few.

Prefill time depends almost only on how many tokens are new and how deep they start. Engines work in
batches of a fixed size, so a feed is priced as whole batches, read off one pass over a long prompt,
plus a remainder, read off probes of a few sizes at a few depths.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from statistics import median

from harness.costs.ops import Feed, Op, Restore, Save
from harness.models.model import Engine

# Sizes at which engines change kernel or start another tile. Time is not smooth across them.
_CLIFFS_TOKENS = (2, 9, 20, 32, 64, 65, 129, 193)
_PROBE_SPACING = 2.5


@dataclass(frozen=True)
class Reading:
    kind: str
    """`pass` and `batch` feed without logits; `final` is one token with them; `token` is one generated.
    The others are named for the snapshot step or the load that they time."""
    depth_tokens: int
    tokens: int
    seconds: float


class Curve:
    """Straight lines between points. Beyond the last, the overall trend goes on, if it rises."""

    def __init__(self, points: Mapping[float, float]) -> None:
        self._xs, self._ys = zip(*sorted(points.items()), strict=True)

    def at(self, x: float) -> float:
        xs, ys = self._xs, self._ys
        if len(xs) == 1:
            return float(ys[0])
        if xs[0] <= x <= xs[-1]:
            right = max(1, bisect_left(xs, x))
            slope, end = (ys[right] - ys[right - 1]) / (xs[right] - xs[right - 1]), right
        else:
            slope, end = max(0, (ys[-1] - ys[0]) / (xs[-1] - xs[0])), (0 if x < xs[0] else -1)
        return float(max(ys[end] + slope * (x - xs[end]), min(ys) / 2))


class Profile:
    def __init__(self, readings: Iterable[Reading], engine: Engine, step_tokens: int) -> None:
        self._engine, self._step_tokens = engine, step_tokens
        repeats = defaultdict(list)
        for reading in readings:
            repeats[reading.kind, reading.depth_tokens, reading.tokens].append(reading.seconds)
        by_depth: defaultdict[str, dict[float, float]] = defaultdict(dict)
        by_size: defaultdict[int, dict[float, float]] = defaultdict(dict)
        for (kind, depth_tokens, tokens), seconds in repeats.items():
            if kind == "pass":
                by_depth[kind][depth_tokens + tokens / 2] = median(seconds) / tokens
            elif kind == "batch":
                by_size[depth_tokens][tokens] = median(seconds)
            else:
                by_depth[kind][depth_tokens] = median(seconds)
        if len(by_depth.get("pass", ())) == 1 and len(by_size) > 1:
            # One whole batch cannot show how depth slows it. The largest probe can.
            ((middle, token_seconds),), first, last = by_depth["pass"].items(), min(by_size), max(by_size)
            size = max(by_size[first])
            by_depth["pass"][middle + last - first] = (
                token_seconds + (by_size[last][size] - by_size[first][size]) / size
            )
        self._curves = {kind: Curve(points) for kind, points in by_depth.items()}
        if "pass" in self._curves:
            for depth_tokens, sizes in by_size.items():
                sizes[step_tokens] = self._batches_seconds(depth_tokens, 1)
        self._remainder = cache(
            lambda tokens: Curve({d: _between(sizes, tokens) for d, sizes in by_size.items()})
        )

    def seconds(self, ops: Iterable[Op]) -> float:
        return sum(map(self._op_seconds, ops))

    def covers(self, ops: Iterable[Op]) -> bool:
        """Only the kinds of snapshot that a plan takes are profiled."""
        return all(snapshot_kind(op) in self._curves for op in ops if isinstance(op, Save | Restore))

    def at(self, kind: str, depth_tokens: int) -> float:
        """The time of a generated token or of a load."""
        return self._curves[kind].at(depth_tokens)

    def _op_seconds(self, op: Op) -> float:
        if isinstance(op, Feed):
            return self._feed_seconds(op)
        if isinstance(op, Save | Restore):
            # Timed with one token after it, since MLX puts off the copy until the next write.
            return max(0, self.at(snapshot_kind(op), op.tokens) - self.at("final", op.tokens))
        return 0

    def _feed_seconds(self, feed: Feed) -> float:
        batches, remainder_tokens = divmod(batched_tokens(feed, self._engine), self._step_tokens)
        seconds = self._batches_seconds(feed.depth_tokens, batches)
        if remainder_tokens:
            seconds += self._remainder(remainder_tokens).at(feed.depth_tokens + batches * self._step_tokens)
        if feed.logits:
            depth_tokens = feed.depth_tokens + len(feed.tokens)
            in_batch_seconds = self._remainder(1).at(depth_tokens) if self._engine == "llama" else 0
            seconds += self.at("final", depth_tokens) - in_batch_seconds
        return seconds

    def _batches_seconds(self, depth_tokens: int, batches: int) -> float:
        middles = (depth_tokens + (batch + 0.5) * self._step_tokens for batch in range(batches))
        return sum(self._curves["pass"].at(middle) for middle in middles) * self._step_tokens


def _between(seconds_by_size: Mapping[float, float], tokens: int) -> float:
    """A large batch attends to itself, so there it is the time per token that rises in a straight line."""
    large = {size: seconds / size for size, seconds in seconds_by_size.items() if size >= _CLIFFS_TOKENS[-1]}
    if len(large) > 1 and tokens > min(large):
        return Curve(large).at(tokens) * tokens
    return Curve(seconds_by_size).at(tokens)


def snapshot_kind(op: Save | Restore) -> str:
    return ("save" if isinstance(op, Save) else "restore") + ("_partial" if op.partial else "")


def batched_tokens(feed: Feed, engine: Engine) -> int:
    """MLX gives a prompt's last token a pass of its own; llama.cpp keeps it in the batch."""
    return len(feed.tokens) - (engine == "mlx" and feed.logits)


def probe_sizes(feeds: Iterable[Feed], engine: Engine, step_tokens: int) -> list[int]:
    """Of the remainders that these feeds really have, enough to interpolate the rest without a cliff."""
    batched = {batched_tokens(feed, engine) for feed in feeds}
    # Where there is a pass, its whole batches serve as the largest probe.
    most_tokens = step_tokens // 2 if max(batched, default=0) >= step_tokens else step_tokens
    remainders = sorted({min(size % step_tokens, most_tokens) for size in batched} - {0} | {1})
    sizes: list[int] = []
    for _, group in groupby(remainders, lambda size: bisect_right(_CLIFFS_TOKENS, size)):
        sizes += _spaced(list(group))
    return sizes


def _spaced(sizes: Sequence[int]) -> list[int]:
    kept = [sizes[0]]
    for size in sizes:
        if size > _PROBE_SPACING * kept[-1] or kept[-1] < size == sizes[-1]:
            kept.append(size)
    return kept
