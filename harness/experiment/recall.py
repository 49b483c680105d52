from harness.experiment.bench import Bench
from harness.experiment.plan import Plan


def measure_recall(plan: Plan, bench: Bench) -> None:
    raise NotImplementedError
