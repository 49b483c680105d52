"""Whether this machine and its engines can give numbers worth trusting."""

from collections.abc import Iterator

from harness.doctor.check import Check
from harness.doctor.engine import check_engine
from harness.doctor.system import check_budget, check_python, check_state
from harness.engines.budget import memory_budget
from harness.errors import UserError
from harness.models.names import find_source
from harness.models.packages import PACKAGE_NAMES, native_engine
from harness.models.shape import Engine


def examine(model_name: str | None = None) -> Iterator[Check]:
    """Each check as it finishes, so that an engine that hangs shows by where the output stops."""
    yield check_python()
    yield from check_state()
    source = None
    if model_name is not None:
        try:
            source = find_source(model_name)
        except UserError as error:
            yield Check.of_error("model", error)
    engines: list[Engine] = ["llama", "mlx"]
    budgets = {engine: memory_budget(engine) for engine in engines}
    for budget in {budget.source: budget for budget in budgets.values()}.values():
        yield check_budget(budget)
    for engine in engines:
        own = model_name if source and source.engine == engine else None
        needed = own is not None or engine == native_engine()
        for check in check_engine(engine, budgets[engine], own, needed):
            yield check._replace(engine=PACKAGE_NAMES[engine])
