"""The `doctor` command."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.units import format_bytes

if TYPE_CHECKING:
    from harness.doctor.check import Check


def doctor(
    model: Annotated[
        str | None,
        typer.Option(metavar="M", help="Try this model. Default: a tiny random one, with no download."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check the engines, GPU, memory and clock. Exits 1 on a problem."""
    from importlib.metadata import version

    from harness.doctor import examine
    from harness.engines.machine import describe_machine

    own_version, machine = version("preamble-bench"), describe_machine()
    checks: list[Check] = []
    if not as_json:
        print(f"preamble-bench {own_version} on {_machine_line(machine)}", flush=True)
    for check in examine(model):
        if not as_json:
            _show(check, new_engine=bool(checks) and check.engine != checks[-1].engine)
        checks.append(check)
    problems = sum(check.status == "problem" for check in checks)
    if as_json:
        fields = {"version": own_version, "machine": machine, "problems": problems}
        print(json.dumps(fields | {"checks": [check._asdict() for check in checks]}, indent=2))
    else:
        print(f"{problems or 'No'} problem{'' if problems == 1 else 's'}.")
    raise typer.Exit(1 if problems else 0)


def _machine_line(machine: dict[str, Any]) -> str:
    parts = [machine["os"], machine["chip"], f"{machine['performance_cores']} performance cores"]
    parts += [f"{machine['gpu_cores']} GPU cores"] if machine["gpu_cores"] else []
    return ", ".join([*parts, format_bytes(machine["memory_bytes"])])


def _show(check: "Check", new_engine: bool) -> None:
    if new_engine:
        print(check.engine)
    status = "PROBLEM" if check.status == "problem" else check.status
    print(f"  {status:<8} {check.name:<8} {check.found}", flush=True)
    if check.remedy:
        print(f"{'':20}{check.remedy}", flush=True)
