"""What run.json says of a run, and the hashes that keep two different runs apart."""

import hashlib
import platform
from collections.abc import Mapping
from dataclasses import asdict
from importlib import metadata
from typing import Any

from harness.context.planting import asking, plant
from harness.engines.machine import describe_machine
from harness.experiment.inputs import Inputs
from harness.experiment.invocation import describe_invocation
from harness.experiment.plan import Plan
from harness.experiment.published import masked, public_settings
from harness.experiment.scenario import Scenario, changed_axes
from harness.experiment.served.opening import Served
from harness.models.weights import Weights
from harness.results.folder import short_hash
from harness.sessions.export import chat_body, session_sha256
from harness.sessions.model import Session
from harness.sessions.tasks import is_tasks

_PACKAGES = {"llama": ("llama-cpp-python",), "mlx": ("mlx-lm", "mlx")}


def describe(inputs: Inputs, weights: Mapping[str, Weights]) -> dict[str, Any]:
    """Safe to publish: names are kept, paths are not."""
    scenario = inputs.scenario
    sessions = [
        {
            "name": session.name,
            "sha256": session_sha256(session),
            "requests": len(session.requests),
            "preamble_inferred": session.preamble_inferred,
            "skipped_lines": session.skipped_lines,
        }
        for session in inputs.sessions
    ]
    engines = {plan.model.engine for plan in inputs.plans if plan.model.name in weights}
    packages = ["preamble-bench", *(name for engine in sorted(engines) for name in _PACKAGES[engine])]
    return {
        "scenario": scenario.model_dump()
        | public_settings(scenario)
        | {"sessions": [s.name for s in inputs.sessions], "models": [p.model.name for p in inputs.plans]},
        "invocation": describe_invocation(inputs),
        "machine": describe_machine(),
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in packages},
        "models": [
            _describe_model(plan, weights.get(plan.model.name))
            | _describe_server(inputs.servers.get(plan.model.name), scenario.needs_weights)
            for plan in inputs.plans
        ],
        "sessions": sessions,
        "warnings": [],
    }


def _describe_model(plan: Plan, weights: Weights | None) -> dict[str, Any]:
    conditions = {tuple(cell.values.items()): cell.values for cell in plan.cells}
    return {
        "name": plan.model.name,
        "engine": plan.model.engine,
        "sha256": weights and weights.sha256,
        "window_tokens": plan.window_tokens,
        "conditions": list(conditions.values()),
        "baseline": masked(changed_axes(plan.cells[0].condition)) if plan.cells else {},
        "template": plan.template.source,
        "template_note": masked(plan.template.note),
        "template_variables": masked(plan.template.variables),
    } | dict.fromkeys(("budget_bytes", "budget_source", "timing", "noise", "runtime"))


def _describe_server(served: Served | None, asked: bool) -> dict[str, Any]:
    if not served:
        return {}
    # It renders for itself, whatever template we count with.
    own = {"template": "server", "template_note": None} if asked else {}
    return own | {"engine": served.server.kind, "sha256": served.server.digest, "server": served.facts()}


def identity(info: Mapping[str, Any], inputs: Inputs) -> dict[str, str]:
    # The prompts cover what no file's hash does: templates, tokenizers, added tools and padding.
    prompts = hashlib.sha256()
    for plan in inputs.plans:
        for cell in plan.cells:
            prompts.update(repr([len(step.prompt.tokens) for step in cell.steps]).encode())
        for prompt in dict.fromkeys(cell.steps[-1].prompt for cell in plan.cells if cell.steps):
            prompts.update(prompt.tokens.ids().tobytes())
    parts = {
        # Without defaults, so that a key which scenarios gain does not make every run a different one.
        "scenario": inputs.scenario.model_dump(
            exclude={"title", "sessions", "models"}, exclude_defaults=True
        ),
        "sessions": [(session["name"], session["sha256"]) for session in info["sessions"]],
        "models": [(model["name"], model["sha256"]) for model in info["models"]],
        "prompts": prompts.hexdigest(),
        "budget": inputs.options.budget_bytes,
        # A virtual machine's memory and kernel can differ a little from one boot to the next.
        "machine": {key: info["machine"][key] for key in ("chip", "cores", "performance_cores", "gpu_cores")},
        "versions": info["versions"],
    }
    if tasks := next(filter(is_tasks, (cell.session for cell in inputs.plans[0].cells)), None):
        parts["tasks"] = [(chat_body(task), task.acceptable) for task in tasks.requests]
    if "recall" in inputs.scenario.measure:
        parts["probes"] = [_probes(session, inputs.scenario) for session in inputs.sessions]
    if inputs.servers:
        parts["servers"] = [served.identity() for served in inputs.servers.values()]
    return {name: short_hash(part) for name, part in parts.items()}


def _probes(session: Session, scenario: Scenario) -> list[object]:
    """The facts, where they are planted, and how they are asked for."""
    planted, probes = plant(session, scenario.recall_probes, scenario.seed)
    questions = [[message.text for message in asking(planted, p).requests[-1].messages[-2:]] for p in probes]
    return [session_sha256(planted), list(map(asdict, probes)), questions]
