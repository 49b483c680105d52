"""Request rows to what a replay cost. Repeats become medians, and a summary is charged to its turn."""

from dataclasses import dataclass

import pandas as pd

from harness.results.intervals import Estimate, covering_estimate, ratio_estimate

_TURN = ["condition_id", "session", "request"]
_REQUEST = [*_TURN, "kind"]
_TOKENS = ["prompt_tokens", "shared_tokens", "reused_tokens"]
SECONDS = ["prefill_seconds", "decode_seconds", "load_seconds"]


@dataclass(frozen=True)
class Replay:
    """The completed turns of one condition. Both frames are indexed by session and request."""

    turns: pd.DataFrame
    repeats: pd.DataFrame
    """Measured prefill seconds, with a column for each repeat."""

    def only(self, turns: pd.Index) -> "Replay":
        return Replay(self.turns.loc[turns], self.repeats.loc[turns])

    def cost(self) -> Estimate:
        """Prefill seconds, or tokens prefilled where the run timed nothing."""
        return covering_estimate(self.turns["cost"].sum(), self.whole_repeats().sum().tolist())

    def whole_repeats(self) -> pd.DataFrame:
        return self.repeats.dropna(axis="columns")

    def cost_ratio(self, baseline: "Replay") -> tuple[Estimate | None, int]:
        """The ratio over the turns that both completed, and how many those are."""
        common = self.turns.index.intersection(baseline.turns.index)
        return ratio_estimate(self.only(common).cost(), baseline.only(common).cost()), len(common)

    def with_load(self) -> "Replay":
        load_seconds = self.turns["load_seconds"].fillna(0)
        return Replay(self.turns.assign(cost=self.turns["cost"] + load_seconds), self.repeats)

    def sources(self) -> list[str]:
        return [source for source in ("measured", "derived") if self.turns[source].any()]


def replays_by_condition(rows: pd.DataFrame, timed: bool) -> dict[str, Replay]:
    """`rows` are one model's. A condition that completed no turn is left out."""
    cost = rows["prefill_seconds"] if timed else rows["prompt_tokens"] - rows["reused_tokens"]
    rows = rows.assign(
        cost=cost.where(rows["outcome"] == "ok"),
        measured=rows["timing"] == "measured",
        derived=rows["timing"] == "derived",
    )
    requests = rows.dropna(subset="cost").groupby(_REQUEST)[["cost", *_TOKENS, *SECONDS]].median()
    if requests.empty:
        return {}
    # A request with no good repeat comes back as unknown, which makes its whole turn unknown.
    requests = requests.reindex(rows.groupby(_REQUEST).size().index)
    is_turn = requests.index.get_level_values("kind") == "turn"
    requests["wait_seconds"] = wait_seconds(requests)
    turns = _sum_by_turn(requests)
    turns["load_seconds"] = requests["load_seconds"].groupby(_TURN).sum(min_count=1)
    turns[["measured", "derived"]] = rows.groupby(_TURN)[["measured", "derived"]].any()
    turns = turns[turns["cost"].notna() & turns.index.isin(requests[is_turn].droplevel("kind").index)]

    measured = rows.assign(cost=rows["cost"].where(rows["measured"]))
    repeats = _sum_by_turn(measured.pivot(index=_REQUEST, columns="repeat", values="cost"))
    return {
        str(name): Replay(group.droplevel(0), repeats.loc[group.index].droplevel(0))
        for name, group in turns.groupby("condition_id")
    }


def wait_seconds(requests: pd.DataFrame) -> "pd.Series[float]":
    """What each request adds to the wait for its turn's first token. `kind` is a level of the index."""
    is_turn = requests.index.get_level_values("kind") == "turn"
    return (
        requests["load_seconds"].fillna(0)
        + requests["prefill_seconds"]
        + requests["decode_seconds"].mask(is_turn, 0)
    )


def _sum_by_turn(requests: pd.DataFrame) -> pd.DataFrame:
    """A sum with an unknown part is unknown."""
    return requests.groupby(_TURN).sum().mask(requests.isna().groupby(_TURN).any())
