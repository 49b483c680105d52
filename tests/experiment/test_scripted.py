"""The whole experiment and its statistics, on models whose true behaviour we choose."""

import random
from dataclasses import replace

import pandas as pd
import pytest

from harness.experiment.choice import measure_choices
from harness.experiment.duration import answer_work
from harness.experiment.inputs import Options, read_inputs
from harness.experiment.progress import Progress
from harness.experiment.scoring import Answer, judge_call, judge_text
from harness.report.accuracy import Accuracy, Arm, accuracies
from harness.report.choices import choice_blocks, verdict_of
from harness.report.document import to_text
from harness.report.model import split_by_model
from harness.results.folder import RunFolder
from harness.results.frames import read_run
from harness.results.rows import ChoiceRow
from harness.sessions.model import ToolCall
from tests.conftest import SMOL
from tests.runs import write_scenario


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    vary = {"duplicate_tools": [0, 7]}
    path = write_scenario(
        tmp_path_factory.mktemp("scripted"), f"{SMOL}:Q4_0", vary, (), measure=["tool_choice"]
    )
    return read_inputs(path, Options(), print)


def scripted_run(inputs, path, chance_of):
    """The model is right with the chance that `chance_of` gives, and prefers a twin where there is one."""

    def respond(decision):
        # Mostly a task is as hard in one arm as in another, and sometimes the prompt decides.
        by_prompt = random.Random(decision.prompt.text)
        luck = random.Random(decision.name) if by_prompt.random() < 0.7 else by_prompt
        if luck.random() > chance_of(decision):
            return judge_call(decision, ToolCall("", "no_such_tool", {}), "")
        if not decision.expected:
            return judge_text(decision, "Glad to help.")
        (call,) = decision.cell.session.requests[int(decision.name.rpartition("#")[2])].reply.calls
        twins = [tool.name for tool in decision.tools.values() if tool.twin_of == call.name]
        return judge_call(decision, ToolCall("", (*twins, call.name)[0], call.arguments), "")

    with RunFolder.open(
        path, {}, {"models": [{"name": inputs.plans[0].model.name, "conditions": [{"duplicate_tools": 0}]}]}
    ) as folder:
        measure_choices(inputs.plans[0], inputs.scenario, respond, folder, Progress())
    (model,) = split_by_model(read_run(path))
    verdicts = {each.against: verdict_of(each.difference) for each in accuracies(model)[0].comparisons}
    return verdicts, " ".join(to_text(choice_blocks(model)).split())


def test_a_dry_run_counts_a_shared_control_as_often_as_it_is_asked(tmp_path):
    vary = {"duplicate_tools": [0, 2], "twin_kind": ["identical", "paraphrase", "renamed_parameters"]}
    path = write_scenario(tmp_path, f"{SMOL}:Q4_0", vary, (), measure=["tool_choice"], max_decisions=3)
    inputs, asked = read_inputs(path, Options(), print), []
    with RunFolder.open(tmp_path / "run", {}, {}) as folder:
        measure_choices(
            inputs.plans[0], inputs.scenario, lambda d: asked.append(d) or Answer("exact"), folder, Progress()
        )
    feeds, generated_tokens = answer_work(inputs.plans[0], inputs.scenario)
    assert len(feeds) == len(asked) < len(folder.rows(ChoiceRow))
    assert generated_tokens == sum(decision.recorded_reply_tokens for decision in asked)


def test_harm_from_twins_is_found_against_both_baseline_and_control(inputs, tmp_path):
    verdicts, text = scripted_run(inputs, tmp_path, lambda d: 0.6 if d.originals else 0.8)
    assert verdicts == {"baseline": "worse", "control": "worse"}
    assert "accuracy on model-labelled tasks" in text and "too weak" not in text


def test_harm_from_any_added_tools_is_not_blamed_on_twins(inputs, tmp_path):
    verdicts, _ = scripted_run(inputs, tmp_path, lambda d: 0.6 if len(d.tools) > 7 else 0.8)
    assert verdicts["baseline"] == "worse"
    assert verdicts["control"].startswith("no detectable effect (could see ")


def test_choosing_the_twin_every_time_is_no_effect(inputs, tmp_path):
    verdicts, text = scripted_run(inputs, tmp_path, lambda _: 1.0)
    assert set(verdicts.values()) == {"no detectable effect (could see 5)"}
    assert "28 192" in text


def test_a_model_no_better_than_one_constant_answer_gets_a_warning(inputs, tmp_path):
    assert "the 40% that always giving one answer" in scripted_run(inputs, tmp_path, lambda _: 0.4)[1]


def null_accuracy(seed, sessions, turns, arms):
    """Each arm suits some sessions and not others, and none is better on the whole."""
    draw = random.Random(seed)
    found = []
    for arm in range(arms):
        chances = [draw.uniform(0.3, 0.9) for _ in range(sessions)]
        rows = [
            (f"{s}#{turn}", str(s), "exact" if draw.random() < chances[s] else "wrong_tool", None, False)
            for s in range(sessions)
            for turn in range(turns)
        ]
        columns = ["decision", "session", "outcome", "probabilities", "labelled"]
        found.append(
            Arm({"tool_count": arm}, "main", pd.DataFrame(rows, columns=columns).assign(prompt_tokens=1))
        )
    return Accuracy("generate", found, [])


@pytest.mark.parametrize(("sessions", "turns"), [(200, 1), (6, 30)])
def test_a_true_null_is_called_an_effect_about_one_time_in_twenty(sessions, turns):
    runs = [null_accuracy(seed, sessions, turns, arms=3) for seed in range(300)]
    alarms = sum(any(each.difference.found for each in run.comparisons) for run in runs)
    assert 0.02 <= alarms / len(runs) <= 0.075


def test_a_cliff_is_placed_between_its_neighbours():
    def arm(kind, fill_tokens):
        right = 90 if fill_tokens < 600 or kind == "relevant" else 50
        outcomes = ["exact"] * right + ["wrong_tool"] * (100 - right)
        rows = pd.DataFrame({"decision": list(map(str, range(100))), "outcome": outcomes})
        rows = rows.assign(session="s", labelled=True, probabilities=None, prompt_tokens=1)
        return Arm({"fill_kind": kind, "fill_tokens": fill_tokens}, "main", rows)

    arms = [arm(kind, size) for kind in ("relevant", "noisy") for size in (100, 500, 600, 900)]
    found = [
        c
        for c in Accuracy("generate", arms, []).comparisons
        if c.difference.found and c.against != "baseline"
    ]
    assert [(c.arm.condition["fill_tokens"], c.against) for c in found] == [
        (600, "less full"), (600, "relevant"), (900, "relevant")
    ]  # fmt: skip


def test_an_arm_that_was_not_scored_has_no_probabilities(tmp_path):
    row = ChoiceRow(
        model="m", session="s", condition={"tool_count": 4}, decision="s#0", mode="probability",
        preamble_inferred=False, prompt_tokens=9, tools_offered=4, chosen="a", outcome="exact",
        probabilities={"exact": 1.0},
    )  # fmt: skip
    with RunFolder.open(tmp_path, {}, {}) as folder:
        folder.append(row, replace(row, condition={"tool_count": 8}, outcome="overflow", probabilities=None))
    table = choice_blocks(split_by_model(read_run(tmp_path))[0])[0]
    assert table.values["exact"] == ["100%", "-"]
