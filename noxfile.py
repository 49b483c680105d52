"""Every session runs in one shared environment, so llama-cpp-python is compiled only once."""

import hashlib
import platform
import sys
from pathlib import Path

import nox

ROOT = Path(__file__).parent
ENV = ROOT / ".nox" / "shared"

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "tests"]


def _program(session: nox.Session, name: str, extras: str = "") -> str:
    """A program of the shared environment, which is first made or updated if need be."""
    pins = b"".join((ROOT / file).read_bytes() for file in ("pyproject.toml", "constraints.txt"))
    stamp = ENV / f"installed-{hashlib.sha256(pins + extras.encode()).hexdigest()[:16]}"
    if not stamp.exists():
        session.run(sys.executable, "-m", "venv", str(ENV))
        session.log("Installing. Compiling llama-cpp-python, where it is needed, takes a few minutes once.")
        target = f".[{extras}]" if extras else "."
        session.run(
            str(ENV / "bin" / "python"), "-m", "pip", "install", "-q", "-c", "constraints.txt", "-e", target
        )
        stamp.touch()
    return str(ENV / "bin" / name)


def _dev_program(session: nox.Session, name: str) -> str:
    intel_mac = sys.platform == "darwin" and platform.machine() != "arm64"
    return _program(session, name, "dev,llama" if intel_mac else "dev,llama,mlx,retrieve")


def _run(session: nox.Session, *arguments: str) -> None:
    program = _program(session, "preamble-bench")
    # Users' paths are relative to where they typed the command.
    with session.chdir(session.invoked_from):
        session.run(program, "run", *arguments)


@nox.session
def quickstart(session: nox.Session) -> None:
    """Measure prefill, memory and tool choice on a small model."""
    _run(session, "quickstart", *session.posargs)


@nox.session
def suite(session: nox.Session) -> None:
    """Run a scenario: nox -s suite -- SCENARIO [run's options]."""
    _run(session, *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, on both engines."""
    session.run(_dev_program(session, "pytest"), *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code and mypy on the source."""
    session.run(_dev_program(session, "ruff"), "check", ".")
    session.run(_dev_program(session, "ruff"), "format", "--check", ".")
    session.run(_dev_program(session, "mypy"))


@nox.session
def bench(session: nox.Session) -> None:
    """Time the product beside its peers. Run nothing else meanwhile."""
    session.run(
        _dev_program(session, "pytest"), "tests/benchmarks", "--benchmark-columns=median", *session.posargs
    )
