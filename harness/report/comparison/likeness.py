"""What must be the same for two entries to be compared, and the groups in which it is."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.report.comparison.entries import Entry, Scored, Timed, baseline_axes, prompt_settings
from harness.report.labels import counted, listed, value_label
from harness.report.model import ModelResults
from harness.units import format_bytes


class Fact(NamedTuple):
    key: object
    """Equal where the fact is the same."""
    text: str = ""
    """Not needed for a dict of settings."""


Facts = dict[str, Fact]


def obstacles(ours: Facts, theirs: Facts) -> list[str]:
    """Each way in which they were not put to the same test. What only one of them measured is none."""
    return [
        f"{name}: {_contrast(ours[name], theirs[name])}"
        for name in ours
        if name in theirs and ours[name].key != theirs[name].key
    ]


def _contrast(ours: Fact, theirs: Fact) -> str:
    if isinstance(ours.key, dict) and isinstance(theirs.key, dict):
        pairs = {name: (ours.key.get(name), theirs.key.get(name)) for name in ours.key | theirs.key}
        return "; ".join(
            f"{name} is "
            + " against ".join("unset" if value is None else value_label(value) for value in pair)
            for name, pair in pairs.items()
            if pair[0] != pair[1]
        )
    if ours.text == theirs.text:
        return f"both are {ours.text}, but not the same"
    return f"{ours.text} against {theirs.text}"


def comparable_groups(entries: Sequence[Entry]) -> list[tuple[list[Entry], Facts]]:
    """Each entry joins the first group in which it can be compared with all."""
    groups: list[tuple[list[Entry], Facts]] = []
    for entry in entries:
        facts = _facts(entry)
        home = next((group for group in groups if not obstacles(facts, group[1])), None)
        if home is None:
            groups.append(home := ([], {}))
        home[0].append(entry)
        home[1].update(facts)
    return groups


def _facts(entry: Entry) -> Facts:
    facts = _timing_facts(entry.timed, entry) if entry.timed else {}
    facts["the tools that can be added"] = _added_tools(entry.model)
    return facts | (_scoring_facts(entry.scored) if entry.scored else {})


def _timing_facts(timed: Timed, entry: Entry) -> Facts:
    model = timed.model
    machine = model.run.info.get("machine") or {}
    # A system update makes no other machine, and a virtual one's memory differs a little between boots.
    hardware = [machine.get(key) for key in ("chip", "cores", "performance_cores", "gpu_cores")]
    hardware.append(round((machine.get("memory_bytes") or 0) / 2**31))
    budget_bytes = (model.run.info.get("invocation") or {}).get("budget_bytes")
    facts = {
        "the machine": Fact(entry.run_number if entry.model.remote else hardware, entry.machine),
        "the sessions replayed": _sessions(model),
        "the window": _plain(value_label(model.info.get("window_tokens"))),
        "the memory budget": Fact(budget_bytes, format_bytes(budget_bytes) if budget_bytes else "its own"),
        "the baseline": Fact({a: v for a, v in baseline_axes(model).items() if a != "cache"}),
        "the template's variables": Fact(model.scenario.get("template_variables") or {}),
    }
    return facts | ({"the cache at the start": _plain(timed.kept_state)} if timed.kept_state else {})


def _scoring_facts(scored: Scored) -> Facts:
    model, scenario = scored.model, scored.model.scenario
    tasks = Fact((model.run.info.get("identity") or {}).get("tasks"), "the shipped tasks")
    orders = scenario.get("tool_orders") or scored.arm.rows["tool_order"].nunique()
    asking = prompt_settings(model) | {"mode": scored.accuracy.mode, "tool orders": orders}
    limits = ("max_reply_tokens", "max_prose_tokens") if scored.accuracy.mode == "generate" else ()
    asking |= {key: scenario[key] for key in ("seed", *limits) if key in scenario}
    return {
        "the decisions scored": tasks if scored.accuracy.labelled else _sessions(model),
        "how tools were asked for": Fact(asking),
    }


def _added_tools(model: ModelResults) -> Fact:
    sha256 = ((model.run.info.get("invocation") or {}).get("files") or {}).get("tools")
    return Fact(sha256, "a --tools file" if sha256 else "the catalogue")


def _sessions(model: ModelResults) -> Fact:
    sessions = model.run.info.get("sessions") or []
    names = listed([session["name"] for session in sessions], 3)
    # Rows are matched by the session's name, so that must be the same too.
    text = f"{names} ({counted(sum(model.session_turns.values()), 'turn')})"
    return Fact({(session["name"], session.get("sha256")) for session in sessions}, text)


def _plain(text: str) -> Fact:
    return Fact(text, text)
