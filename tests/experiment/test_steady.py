"""Drift cannot be had on demand from a real machine, so these use an engine whose speed is scripted."""

from types import SimpleNamespace

import pytest

from harness.costs.memory import Settings
from harness.experiment import steady
from harness.experiment.progress import Progress
from harness.experiment.steady import Job, Steady
from harness.prompts.tokens import Tokens
from harness.results.folder import RunFolder


class Machine:
    model = SimpleNamespace(name="scripted", engine="llama")

    def __init__(self):
        self.slowdown, self.disturbances, self.log, self.warnings = 1.0, {}, [], []

    def start(self, settings):
        self.settings = settings

    def run(self, ops):
        return 0.1 * self.slowdown

    def sample(self):
        found, self.disturbances = self.disturbances, {}
        return found

    def job(self, name, done=False, **after):
        def run(redo):
            self.log.append(name + " again" * redo)
            if not redo:
                vars(self).update(after)

        return Job(name, run, done)

    def work(self, path, *jobs):
        with RunFolder.open(path, {}, {}) as folder:
            Steady(self, Settings(512), Tokens.of(range(64)), folder, self.warnings.append).run(jobs)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(steady, "Monitor", lambda: machine)
    monkeypatch.setattr(steady, "_WORK_PER_REFERENCE", -1)
    monkeypatch.setattr(steady, "_PAUSES_SECONDS", (0, 0))
    return machine


def test_a_steady_machine_does_each_job_once(machine, tmp_path):
    machine.work(tmp_path, machine.job("a"), machine.job("b", slowdown=1.05), machine.job("c", done=True))
    assert (machine.log, machine.warnings) == (["a", "b"], [])


def test_the_jobs_either_side_of_a_slow_reading_are_redone(machine, tmp_path):
    job = machine.job
    machine.work(tmp_path, job("a"), job("b", slowdown=1.5), job("c", slowdown=1.0), job("d"))
    assert (machine.log, machine.warnings) == (["a", "b", "c", "d", "b again", "c again"], [])


def test_other_load_is_warned_of_and_redone_even_if_the_reference_missed_it(machine, tmp_path):
    machine.work(tmp_path, machine.job("a", disturbances={"other_load": "Close them."}), machine.job("b"))
    assert (machine.log, machine.warnings) == (["a", "b", "a again"], ["Close them."])


def test_drift_that_lasts_is_warned_of_and_redone_by_the_next_run(machine, tmp_path):
    machine.work(tmp_path, *map(machine.job, "abcde"), machine.job("f", slowdown=2.0))
    assert machine.log == list("abcdef") and "Repeat the command" in machine.warnings[0]
    machine.slowdown = 1.0
    machine.work(tmp_path, *(machine.job(name, done=True) for name in "abcdef"))
    assert machine.log[6:] == ["f again"] and len(machine.warnings) == 1


def test_warnings_that_differ_in_a_percentage_are_given_once(capsys):
    progress = Progress()
    progress.warn("It was off by over 14%. Repeat it.")
    progress.warn("It was off by over 11%. Repeat it.")
    assert capsys.readouterr().err.count("Warning") == 1
