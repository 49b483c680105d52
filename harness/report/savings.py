"""What each technique saves and costs against its own baseline, over the requests that both have."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from harness.context.condition import TECHNIQUE_AXES
from harness.report.accuracy import accuracies
from harness.report.model import ModelResults, once_per_model
from harness.report.recall import answered
from harness.results.frames import condition_id
from harness.results.paired import Rate, difference, margin_of_mean, rate
from harness.results.rows import ConditionValues

_TRIED = ("variant", *TECHNIQUE_AXES)
_TURN = ["session", "request"]
_MODES = {"generate": "", "probability": ", by probability"}


@dataclass(frozen=True)
class Change:
    value: float
    """As a share of the baseline, unless said otherwise."""
    margin: float | None


@dataclass(frozen=True)
class Score:
    rate: Rate
    change: Change | None
    """A difference of two rates."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One condition's results, in frames whose index starts with the session."""

    condition: ConditionValues
    cells: pd.DataFrame
    turns: pd.DataFrame
    """Every turn with a row: `prompt_tokens` and `overflows`."""
    costs: pd.DataFrame
    """The completed turns, with their summaries: `cost`, `sent_tokens` and `prefilled_tokens`."""
    sources: list[str]
    answers: dict[str, pd.DataFrame]
    """By the name of what was scored: `score`, `cluster` and `prompt_tokens`."""

    @cached_property
    def prompts(self) -> "pd.Series[float]":
        """A run that replayed nothing still has the prompts that it put to the model."""
        frames = (self.turns, *self.answers.values())
        return next((frame for frame in frames if len(frame)), self.turns)["prompt_tokens"]

    def total(self, column: str) -> float:
        return float(self.cells[column].sum())

    @property
    def upper_bound(self) -> bool:
        return bool(self.cells["upper_bound"].any())


@dataclass(frozen=True, eq=False)
class Saving:
    trial: Trial
    baseline: Trial

    @property
    def is_baseline(self) -> bool:
        return self.trial is self.baseline

    @cached_property
    def prompts(self) -> pd.DataFrame:
        """Overflowing prompts included, since their size is known."""
        return _paired(self.trial.prompts, self.baseline.prompts)

    @cached_property
    def peaks(self) -> pd.DataFrame:
        return self.prompts.groupby(level=0).max()

    @cached_property
    def mean_change(self) -> Change | None:
        return _change(self.prompts)

    @cached_property
    def peak_change(self) -> Change | None:
        return _change(self.peaks)

    @cached_property
    def _costs(self) -> pd.DataFrame:
        """A request that the technique made needless costs nothing, unlike one whose row is missing."""
        absent = self.baseline.turns.index.difference(self.trial.turns.index)
        sessions = absent.get_level_values(0)
        dropped = self.trial.cells["requests_dropped"].sub(self.baseline.cells["requests_dropped"].fillna(0))
        counts = pd.Series(sessions).value_counts()
        needless = absent[sessions.isin(counts.index[counts == dropped.reindex(counts.index)])]
        return self.trial.costs.reindex(self.trial.costs.index.union(needless), fill_value=0.0)

    def paired(self, column: str = "cost") -> pd.DataFrame:
        return _paired(self._costs[column], self.baseline.costs[column])

    @cached_property
    def cost_change(self) -> Change | None:
        return _change(self.paired())

    @cached_property
    def break_even(self) -> list[int | None]:
        """For each session, the request from which the running cost stays at or under the baseline's."""
        both, found = self.paired(), list[int | None]()
        for _, extra in (both["ours"] - both["theirs"]).groupby(level=0):
            behind = extra.cumsum() > 1e-9
            settled = extra.index[~behind[::-1].cummax()[::-1]]
            found.append(int(settled[0][1]) if len(settled) else None)
        return found

    @cached_property
    def hit_rates(self) -> tuple[float, float] | None:
        """The baseline's reused share of prompt tokens, and the share below which the technique pays.

        Derived by letting each request lose its cache with one chance, the same under both. None unless the
        technique sends fewer tokens and prefills more.
        """
        sent, prefilled = (self.paired(column).sum() for column in ("sent_tokens", "prefilled_tokens"))
        saved_tokens, extra_tokens = sent["theirs"] - sent["ours"], prefilled["ours"] - prefilled["theirs"]
        if saved_tokens <= 0 or extra_tokens <= 0:
            return None
        hit_rate = 1 - prefilled["theirs"] / sent["theirs"]
        return hit_rate, hit_rate * saved_tokens / (saved_tokens + extra_tokens)

    @cached_property
    def scores(self) -> dict[str, Score]:
        return {
            name: Score(rate(rows["score"].tolist(), rows["cluster"].tolist()), self.difference_in(name))
            for name, rows in self.trial.answers.items()
        }

    def difference_in(self, name: str, column: str = "score") -> Change | None:
        """Over the questions or decisions that both answered."""
        if self.is_baseline or name not in self.trial.answers or name not in self.baseline.answers:
            return None
        both = self.trial.answers[name].join(
            self.baseline.answers[name][column].rename("theirs"), how="inner"
        )
        if both.empty:
            return None
        gains = both[column].astype(float) - both["theirs"].astype(float)
        paired = difference(gains.tolist(), both["cluster"].tolist())
        return Change(paired.value, paired.margin)


@once_per_model
def cost_name(model: ModelResults) -> str:
    """A technique also answers for generating its summaries and for its embeddings, which are no prefill."""
    requests, cells = model.run.requests, model.run.cells
    summaries = requests["decode_seconds"][requests["kind"] == "summary"]
    upkeep = model.timed and summaries.sum() + cells["embedding_seconds"].sum() > 0
    return "prefill and upkeep" if upkeep else "prefill"


def tries_techniques(model: ModelResults) -> bool:
    scenario = model.scenario
    axes = {axis for table in (scenario.get("variants") or {}).values() for axis in table}
    # Variants of twins or descriptions are judged by the tool-choice tables, which have their controls.
    if axes and "tool_choice" in scenario["measure"] and axes.isdisjoint(TECHNIQUE_AXES):
        return any(axis in TECHNIQUE_AXES for axis in scenario.get("vary") or ())
    return len({_techniques(condition) for condition in model.conditions.values()}) > 1


@once_per_model
def savings(model: ModelResults) -> list[Saving]:
    """A condition's baseline is the first that differs from it only in techniques. Its group follows it."""
    if not tries_techniques(model):
        return []
    answers = _answers(model)
    groups: dict[str, list[Trial]] = {}
    for name, condition in model.conditions.items():
        setting = {axis: value for axis, value in condition.items() if axis not in _TRIED}
        groups.setdefault(condition_id(setting), []).append(_trial(model, name, answers))
    return [Saving(trial, group[0]) for group in groups.values() for trial in group]


def _techniques(condition: ConditionValues) -> tuple[object, ...]:
    return tuple(map(condition.get, _TRIED))


def _answers(model: ModelResults) -> dict[str, list[pd.DataFrame]]:
    """The scored rows of each condition, by the name of what was scored."""
    found = {}
    for accuracy in accuracies(model):
        name = f"tool {'accuracy' if accuracy.labelled else 'agreement'}{_MODES[accuracy.mode]}"
        arms = (arm.scored for arm in accuracy.arms if arm.name == "main" and len(arm.scored))
        found[name] = [rows.reset_index().set_index(["session", "decision"]) for rows in arms]
    return found | {"recall": [rows for _, rows in answered(model.run.recalls).groupby("condition_id")]}


def _trial(model: ModelResults, name: str, answers: dict[str, list[pd.DataFrame]]) -> Trial:
    condition, cells, rows = model.conditions[name], model.run.cells, model.run.requests
    cells = cells[cells["condition_id"] == name].set_index("session")
    rows = rows[(rows["condition_id"] == name) & (rows["kind"] == "turn")].drop_duplicates(_TURN)
    turns = rows.assign(overflows=rows["outcome"] == "overflow").set_index(_TURN)
    costs = pd.DataFrame(0.0, turns.index[:0], ["cost", "sent_tokens", "prefilled_tokens"])
    if replay := model.replays.get(name):
        done = replay.turns
        cost = done["cost"]
        if model.timed:
            # Embedding time is known for a whole session, so each of its turns bears an equal part.
            each_seconds = cells["embedding_seconds"] / turns.groupby(level=0).size()
            embedding_seconds = each_seconds.reindex(done.index.get_level_values(0)).fillna(0).to_numpy()
            # A server does not decode summaries, and the turns that have one are the dearest.
            cost = (done["wait_seconds"] - done["load_seconds"].fillna(0)).fillna(cost) + embedding_seconds
        sent = done["prompt_tokens"]
        costs = pd.DataFrame(
            {"cost": cost, "sent_tokens": sent, "prefilled_tokens": sent - done["reused_tokens"]}
        )
    ours = {}
    for scored, frames in answers.items():
        # An answer's condition holds only the axes that change the prompt.
        if matching := [f for f in frames if f["condition"].iloc[0].items() <= condition.items()]:
            ours[scored] = max(matching, key=lambda frame: len(frame["condition"].iloc[0]))
    return Trial(condition, cells, turns, costs, replay.sources() if replay else [], ours)


def _paired(ours: "pd.Series[float]", theirs: "pd.Series[float]") -> pd.DataFrame:
    common = ours.dropna().index.intersection(theirs.dropna().index).sort_values()
    return pd.DataFrame({"ours": ours.reindex(common), "theirs": theirs.reindex(common)})


def _change(both: pd.DataFrame) -> Change | None:
    """A ratio of sums. Its interval comes from the residuals, so sessions' sizes alone do not widen it."""
    if not both["theirs"].sum() > 0:
        return None
    ratio = both["ours"].sum() / both["theirs"].sum()
    residuals = (both["ours"] - ratio * both["theirs"]) / both["theirs"].mean()
    return Change(
        float(ratio - 1), margin_of_mean(residuals.tolist(), both.index.get_level_values(0).tolist())
    )
