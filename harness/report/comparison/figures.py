"""What each entry of a group costs, on the turns that all of them completed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

import pandas as pd

from harness.report.comparison.entries import Entry, Timed
from harness.report.labels import counted, source_label
from harness.report.model import ModelResults
from harness.report.replay import SECONDS, wait_seconds
from harness.results.intervals import Estimate, covering_estimate

Turns = frozenset[tuple[str, int]]
TIMES = ("cold_seconds", "warm_seconds", "session_seconds", "prefill_share")
EXCUSED_SHARE = 0.1
"""How much of the turns or decisions that others completed an entry may lack, and still be compared."""
_TURN = ["session", "request"]
_REQUEST = [*_TURN, "kind"]


@dataclass(frozen=True)
class Costs:
    """Unknown is None, and absent from `times`."""

    times: dict[str, Estimate] = field(default_factory=dict)
    """By the names in TIMES."""
    timing: str | None = None
    clock: str | None = None
    """Whose clock timed a server. None for an engine in our own process."""
    peak_bytes: float | None = None
    headroom_bytes: float | None = None
    memory: str | None = None
    turns: Turns = frozenset()
    gap: str | None = None
    """Why it has no times, though its run was to time it."""


def group_costs(group: Sequence[Entry]) -> dict[Entry, Costs]:
    timed = {entry: entry.timed for entry in group if entry.timed}
    done = {entry: _done(each.model, each.main) for entry, each in timed.items()}
    reached: Turns = frozenset().union(*done.values())
    # Tokenizers differ a little in where a prompt overflows. Any other loss is the entry's own.
    whole = [
        entry
        for entry, each in timed.items()
        if done[entry]
        and (lost := reached - done[entry]) <= _overflowed(each)
        and len(lost) <= max(1, EXCUSED_SHARE * len(reached))
    ]
    common = reduce(frozenset.intersection, (done[entry] for entry in whole), reached)
    costs = {entry: Costs() for entry in group}
    for entry, each in timed.items():
        fine = entry in whole and common
        costs[entry] = _costs(each, common) if fine else Costs(gap=_gap(each, done[entry], reached))
    return costs


def _done(model: ModelResults, condition: str | None) -> Turns:
    replay = model.replays.get(condition or "") if model.timed else None
    return frozenset(replay.turns.index) if replay else frozenset()


def _overflowed(timed: Timed) -> Turns:
    rows = timed.rows(timed.main)
    return frozenset(pd.MultiIndex.from_frame(rows.loc[rows["outcome"] == "overflow", _TURN]))


def _gap(timed: Timed, done: Turns, reached: Turns) -> str:
    if timed.main is None:
        return "its run has no fresh, warm or cold cache state"
    cells = timed.model.run.cells
    outcomes = {*cells["outcome"][cells["condition_id"] == timed.main], *timed.rows(timed.main)["outcome"]}
    causes = f" ({', '.join(sorted(outcomes - {'ok'}))})" if outcomes - {"ok"} else ""
    if not done:
        return f"its baseline completed no turn{causes}"
    if done >= reached:
        return "no turn was completed by every model"
    return f"it completed {len(done):,} of the {counted(len(reached), 'turn')} that others did{causes}"


def _costs(timed: Timed, turns: Turns) -> Costs:
    def rows_of(condition: str | None) -> pd.DataFrame:
        rows = timed.rows(condition).set_index(_TURN)
        return rows[(rows["outcome"] == "ok") & rows.index.isin(turns)].reset_index()

    kept, cold = rows_of(timed.kept), rows_of(timed.cold)
    times = _estimates(kept, timed.checks, "warm_seconds") if timed.kept else {}
    if _done(timed.model, timed.cold) >= turns:
        found = _estimates(cold, timed.checks, "cold_seconds")
        times |= {name: estimate for name, estimate in found.items() if name == "cold_seconds"}
    rows = pd.concat([kept, cold])
    peak_bytes, headroom_bytes = rows["peak_bytes"].max(), rows["headroom_bytes"].min()
    return Costs(
        times=times,
        timing=source_label(rows["timing"]),
        clock=min(rows["prefill_clock"].dropna(), default=None),
        peak_bytes=None if pd.isna(peak_bytes) else peak_bytes,
        headroom_bytes=None if pd.isna(headroom_bytes) else headroom_bytes,
        memory=source_label(rows["memory"]),
        turns=turns,
    )


def _estimates(rows: pd.DataFrame, checks: pd.DataFrame, wait_name: str) -> dict[str, Estimate]:
    # A request with no recorded reply has nothing to generate, which is not the same as an unknown speed.
    rows = rows.assign(decode_seconds=rows["decode_seconds"].where(rows["reply_tokens"] > 0, 0))
    replicates = [_figures(each.set_index(_REQUEST), wait_name) for each in _replicates(rows, checks)]
    return {
        name: covering_estimate(value, [each[name] for each in replicates if name in each])
        for name, value in _figures(rows.groupby(_REQUEST)[SECONDS].median(), wait_name).items()
    }


def _figures(requests: pd.DataFrame, wait_name: str) -> dict[str, float]:
    """Those that are known, from one row for each request."""
    # A session's first request has little or nothing to reuse, so it is neither the cold case nor the warm.
    later = requests[requests.index.get_level_values("request") > 0]
    later_turns = int((later.index.get_level_values("kind") == "turn").sum())
    prefill, decode = (requests[name].sum(skipna=False) for name in ("prefill_seconds", "decode_seconds"))
    sessions = requests.index.get_level_values("session").nunique()
    untimed = {"decode_seconds": 0} if requests["decode_seconds"].fillna(0).eq(0).all() else {}
    replied = requests["prefill_seconds"][requests["decode_seconds"] > 0].sum(skipna=False)
    figures = {
        # A server's summaries have no decoding time. The caveats say so.
        wait_name: wait_seconds(later.fillna(untimed)).sum(skipna=False) / later_turns
        if later_turns
        else None,
        "session_seconds": (prefill + decode + requests["load_seconds"].sum()) / sessions,
        "prefill_share": replied / (replied + decode) if replied else None,
    }
    return {name: float(value) for name, value in figures.items() if value is not None and pd.notna(value)}


def _replicates(rows: pd.DataFrame, checks: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Whole replays: each repeat as measured, and derived rows as each round of checks would correct them."""
    measured, derived = (rows[(rows["timing"] == "derived") == wanted] for wanted in (False, True))
    count = len(measured.drop_duplicates(_REQUEST))
    repeats = [each for _, each in measured.groupby("repeat") if len(each) == count]
    rounds = [_corrected(derived, each) for _, each in checks.groupby("round")] if len(derived) else []
    if len(measured) and len(derived):
        return map(pd.concat, zip(repeats, rounds, strict=False))
    return iter(repeats or rounds)


def _corrected(rows: pd.DataFrame, checks: pd.DataFrame) -> pd.DataFrame:
    def ratio(among: pd.DataFrame, part: str) -> float:
        pairs = among[[f"measured_{part}", f"derived_{part}"]].dropna()
        measured_seconds, derived_seconds = pairs.sum()
        return float(measured_seconds / derived_seconds if derived_seconds else "nan")

    warm = checks["reused_tokens"] > 0
    ratios = {kind: ratio(checks[warm == kind], "seconds") for kind in (False, True)}
    return rows.assign(
        prefill_seconds=rows["prefill_seconds"] * (rows["reused_tokens"] > 0).map(ratios),
        decode_seconds=rows["decode_seconds"] * ratio(checks, "decode_seconds"),
    )
