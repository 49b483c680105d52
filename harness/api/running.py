"""Running a scenario."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from harness.api.arguments import OnePath, Paths, Size, as_path, as_paths, as_size, as_text, as_texts
from harness.engines.servers import TIMEOUT_SECONDS
from harness.errors import UserError
from harness.units import parse_bytes, parse_tokens

if TYPE_CHECKING:
    from harness.context.user_steps import UserStep
    from harness.experiment.inputs import Options


def run_scenario(
    scenario: OnePath,
    *,
    model: Paths | None = None,
    sessions: Paths | None = None,
    out: OnePath | None = None,
    exact: bool = False,
    budget: Size | None = None,
    window: Size | None = None,
    chat_template: OnePath | None = None,
    preamble: OnePath | None = None,
    tools: OnePath | None = None,
    tokenizer: OnePath | None = None,
    timeout: float = TIMEOUT_SECONDS,
    allow_unload: bool = False,
    steps: "Mapping[str, UserStep] | None" = None,
) -> Path:
    """Runs or resumes a TOML file or a shipped suite, and returns the run folder. It writes no report.

    The keywords are the options of `preamble-bench run`. `steps` holds your own steps, by the names that
    the scenario's `user_steps` selects.
    """
    from harness.experiment import run

    options = run_options(
        model=model, sessions=sessions, out=out, exact=exact, budget=budget, window=window,
        chat_template=chat_template, preamble=preamble, tools=tools, tokenizer=tokenizer, timeout=timeout,
        allow_unload=allow_unload, steps=steps,
    )  # fmt: skip
    return run.run_scenario(as_path(scenario), options)


def run_options(
    *,
    model: Paths | None,
    sessions: Paths | None,
    out: OnePath | None,
    exact: bool,
    budget: Size | None,
    window: Size | None,
    chat_template: OnePath | None,
    preamble: OnePath | None,
    tools: OnePath | None,
    tokenizer: OnePath | None,
    timeout: float,
    allow_unload: bool,
    steps: "Mapping[str, UserStep] | None" = None,
) -> "Options":
    """Checks and converts them, for the command too."""
    from harness.experiment.inputs import Options

    if not isinstance(timeout, int | float) or not 0 < timeout <= 10**6:
        shown = repr(timeout).removesuffix(".0")
        raise UserError(f"--timeout cannot be {shown:.40}. Give seconds, above 0 and up to a million.")
    if steps is not None and not (isinstance(steps, Mapping) and all(map(callable, steps.values()))):
        raise UserError('steps is not a dict of functions. Write it like steps={"name": function}.')
    return Options(
        models=() if model is None else as_texts(model, "models"),
        sessions=() if sessions is None else as_paths(sessions, "sessions"),
        out=as_path(out),
        exact=exact,
        budget_bytes=as_size(budget, parse_bytes),
        window_tokens=as_size(window, parse_tokens),
        chat_template=as_path(chat_template),
        preamble=as_path(preamble),
        tools=as_path(tools),
        tokenizer=None if tokenizer is None else as_text(tokenizer),
        timeout_seconds=timeout,
        allow_unload=allow_unload,
        steps=steps or {},
    )
