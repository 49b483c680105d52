"""Reads and checks all that a run is given, so that bad input fails before any long work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.context.condition import MAX_TOKENS
from harness.context.user_steps import UserStep
from harness.costs.memory import Settings
from harness.engines.servers import TIMEOUT_SECONDS
from harness.engines.worker import check_settings
from harness.errors import UserError
from harness.experiment.plan import Plan
from harness.experiment.planner import make_plan
from harness.experiment.published import with_public_cells, with_public_names
from harness.experiment.scenario import Scenario, find_scenario, read_scenario, refuse_unknown
from harness.experiment.served.opening import Served, open_served
from harness.models.model import Model
from harness.models.names import is_server
from harness.models.resolve import open_model
from harness.models.weights import check_runnable
from harness.privacy import public_model_name, public_text
from harness.prompts.probing import choose_template
from harness.sessions.doubles import Doubles
from harness.sessions.model import Session
from harness.sessions.reading import read_preamble, read_sessions
from harness.sessions.shipped import find_session
from harness.sessions.tasks import shipped_tasks
from harness.shipped import SUITES
from harness.tools.reading import catalogue, read_tools

MAX_PLANNED_REQUESTS = 1_000_000


@dataclass(frozen=True)
class Options:
    """What the command line adds to a scenario. Models and sessions replace the scenario's own."""

    models: Sequence[str] = ()
    sessions: Sequence[Path] = ()
    out: Path | None = None
    exact: bool = False
    budget_bytes: int | None = None
    chat_template: Path | None = None
    preamble: Path | None = None
    tools: Path | None = None
    window_tokens: int | None = None
    steps: Mapping[str, UserStep] = field(default_factory=dict)
    """The user's own steps, by the names that a scenario selects them with."""
    tokenizer: str | None = None
    """This and the rest are for servers. A model whose tokenizer and template count for them."""
    timeout_seconds: float = TIMEOUT_SECONDS
    allow_unload: bool = False


@dataclass(frozen=True)
class Inputs:
    name: str
    scenario: Scenario
    sessions: list[Session]
    """Without the shipped tasks, which only the plans hold."""
    plans: list[Plan]
    servers: Mapping[str, Served]
    """By the model's name, for the plans that run on one."""
    options: Options
    suite: str | None
    """The shipped suite's name, if the scenario is one."""


def read_inputs(
    scenario_name: str | Path, options: Options, warn: Callable[[str], None], dry_run: bool = False
) -> Inputs:
    path = find_scenario(scenario_name)
    scenario = with_public_names(read_scenario(path, options.window_tokens, bool(options.sessions)))
    names = options.models or scenario.models
    if not names:
        raise UserError(f"{path} names no model. Add models = [...] to it, or give --model.")
    tool_pool = read_tools(options.tools) if options.tools else catalogue()
    sessions = _sessions(options.sessions or list(map(Path, scenario.sessions)), options, scenario, warn)
    # Someone who names their own sessions wants to hear about those.
    on_tasks = not sessions or (scenario.decisions == "tasks" and not options.sessions)
    on_tasks = on_tasks and scenario.measure != ["cache_reuse"]
    planned_sessions = [*sessions, shipped_tasks()] if on_tasks else sessions
    _check_tool_names(scenario, planned_sessions)
    models, servers = _models(names, scenario, options, warn)
    published = [model.name for model in models]
    if twice := next((name for name in published if published.count(name) > 1), None):
        raise UserError(f"Two of the models are called {twice}. Rename one, or name it only once.")
    thinks = any(session.thinks for session in sessions)
    prepared = [
        (
            m,
            choose_template(m, options.chat_template, scenario.template_variables, thinks),
            servers[m.name].window_tokens(scenario.window, warn)
            if m.name in servers
            else _window(scenario, m, warn),
        )
        for m in models
    ]
    if len({window_tokens for *_, window_tokens in prepared}) > 1 and "cost" in scenario.measure:
        warn("The models have different windows, so their costs cannot be compared. Give --window.")
    requests = sum(len(session.requests) for session in planned_sessions)
    planned = sum(requests * len(scenario.conditions(window_tokens)) for *_, window_tokens in prepared)
    if planned > MAX_PLANNED_REQUESTS:
        raise UserError(
            f"This run would plan {planned:,} requests; the limit is {MAX_PLANNED_REQUESTS:,}. "
            "Set max_requests, or give fewer sessions or values."
        )
    plans = [
        make_plan(scenario, planned_sessions, *model, tool_pool, options.steps, dry_run) for model in prepared
    ]
    plans = plans if dry_run else list(map(with_public_cells, plans))
    suite = path.stem if path.resolve().parent == SUITES.resolve() else None
    return Inputs(public_text(path.stem), scenario, sessions, plans, servers, options, suite)


def _check_tool_names(scenario: Scenario, sessions: Sequence[Session]) -> None:
    """A misspelt name would take nothing away, and read as a cut that has no effect."""
    preambles = {request.preamble for session in sessions for request in session.requests}
    offered = sorted({tool.name for preamble in preambles for tool in preamble.tools})
    named = (name for _, condition in scenario.conditions(MAX_TOKENS) for name in condition.without_tools)
    refuse_unknown(named, offered, "tool in without_tools,")


def _models(
    names: Sequence[str], scenario: Scenario, options: Options, warn: Callable[[str], None]
) -> tuple[list[Model], dict[str, Served]]:
    urls = list(filter(is_server, names))
    if "cache_reuse" in scenario.measure and len(urls) < len(names):
        raise UserError("cache_reuse probes a running server. Give --model http://127.0.0.1:8080/v1#name.")
    if options.tokenizer and not urls:
        raise UserError("--tokenizer is for a server, and other models have their own. Leave it out.")
    served = {
        url: open_served(url, options.tokenizer, options.timeout_seconds, warn) for url in dict.fromkeys(urls)
    }
    models = [served[name].model if name in served else _open(name) for name in dict.fromkeys(names)]
    return models, {each.model.name: each for each in served.values()}


def _open(name: str) -> Model:
    model = open_model(name)
    return replace(model, name=public_model_name(model.name))


def _sessions(
    paths: Sequence[Path], options: Options, scenario: Scenario, warn: Callable[[str], None]
) -> list[Session]:
    measures = set(scenario.measure) - {"cache_reuse"}
    tasks_suffice = (
        not paths and measures - {"tokens"} == {"tool_choice"} and scenario.decisions != "sessions"
    )
    if tasks_suffice and options.preamble:
        raise UserError(
            "--preamble is for sessions, and the shipped tasks have their own. Give --sessions too."
        )
    if tasks_suffice or not measures:
        return []
    if not paths:
        raise UserError(
            "There is no session to replay. Add sessions = [...] to the scenario, or give --sessions."
        )
    preamble = read_preamble(options.preamble) if options.preamble else None
    sessions = read_sessions(list(map(find_session, paths)), preamble, warn)
    doubles = Doubles()
    for session in sessions:
        doubles.add(session)
    if doubles.lesser:
        warn(f"Left out {len(doubles.lesser):,} session(s) that tell the same conversation as another.")
    return [
        replace(session, requests=session.requests[: scenario.max_requests])
        for session in sessions
        if not session.abandoned and session.name not in doubles.lesser
    ]


def _window(scenario: Scenario, model: Model, warn: Callable[[str], None]) -> int:
    window_tokens = scenario.window or model.window_tokens
    if not window_tokens:
        raise UserError(f"{model.name} does not state its window. Give --window.")
    if scenario.needs_weights:
        check_runnable(model)
        for kv_bits in {condition.kv_bits for _, condition in scenario.conditions(window_tokens)}:
            check_settings(model, Settings(window_tokens, kv_bits))
    if model.window_tokens and window_tokens > model.window_tokens:
        beyond = f"A window of {window_tokens:,} is beyond the {model.window_tokens:,} of {model.name}."
        if scenario.needs_weights:
            raise UserError(f'{beyond} Lower it, or set measure = ["tokens"], which runs no weights.')
        warn(f"{beyond} Tokens are counted all the same.")
    return window_tokens
