"""What a run is given, and what makes it the same run or another."""

from dataclasses import replace

import pytest

from harness.context import planting
from harness.errors import UserError
from harness.experiment import inputs, record, scenario
from harness.experiment.inputs import Options, read_inputs
from harness.sessions.tasks import shipped_tasks
from tests.runs import FIX_BUG, write_scenario


def identity(path):
    given = read_inputs(path, Options(), print)
    return record.identity(record.describe(given, {}), given)


def changed(before, after):
    return [name for name in before if before[name] != after[name]]


@pytest.fixture
def written(tmp_path, tiny_name):
    return lambda **keys: write_scenario(tmp_path, tiny_name("dense", "llama"), max_requests=2, **keys)


def test_a_new_key_with_its_default_leaves_a_run_the_same(written, monkeypatch):
    class Later(scenario.Scenario):
        new_key: int = 1

    before = identity(written())
    monkeypatch.setattr(scenario, "Scenario", Later)
    assert identity(written()) == identity(written(seed=0)) == before
    assert changed(before, identity(written(new_key=2))) == ["scenario"]


def test_a_relabelled_task_makes_another_run(written, monkeypatch):
    path, tasks = written(measure=["tool_choice"], decisions="tasks"), shipped_tasks()
    first, second, *_ = tasks.requests

    def with_tasks(*requests):
        monkeypatch.setattr(inputs, "shipped_tasks", lambda: replace(tasks, requests=requests))
        return identity(path)

    relabelled = replace(first, acceptable=("other",))
    assert changed(with_tasks(first, second), with_tasks(relabelled, second)) == ["tasks"]


def test_a_reworded_question_makes_another_run(written, monkeypatch):
    path = written(measure=["recall"])
    before = identity(path)
    monkeypatch.setattr(planting, "_ASKING", "And what {}?")
    assert changed(before, identity(path)) == ["probes"]


def test_the_window_for_a_scenarios_sessions_does_not_hold_for_others(written):
    path = written(sessions_window=3072, measure=["tokens"])
    own, other = (read_inputs(path, o, print).scenario for o in (Options(), Options(sessions=[FIX_BUG])))
    assert (own.window, other.window) == (3072, None)


@pytest.mark.parametrize("address", ["localhost:11434", "127.0.0.1:8080/v1#a/b:c", "[::1]:8080/"])
def test_an_address_without_its_scheme(written, address):
    with pytest.raises(UserError, match="Put http:// before it"):
        read_inputs(written(), Options(models=[address]), print)


def test_a_tool_that_no_session_offers_cannot_be_taken_away(tmp_path):
    path = write_scenario(tmp_path, "unused", {"without_tools": [[], ["Bash"]]}, measure=["tokens"])
    with pytest.raises(UserError, match=r"'Bash'\. Did you mean bash"):
        read_inputs(path, Options(), print)


def test_a_preamble_is_not_silently_ignored_on_the_tasks():
    with pytest.raises(UserError, match="--preamble is for sessions"):
        read_inputs("duplicate-tools", Options(preamble=FIX_BUG), print)
