"""Synthetic run folders. The numbers follow a made-up cost model, and no engine made them."""

import itertools
import random

from harness.results.folder import RunFolder
from tests.results.synthetic import cell, check, choice, request

WINDOW_TOKENS = 8192
MACHINE = {"chip": "Synthetic chip", "cores": 8, "memory_bytes": 16 * 2**30, "os": "Synthetic OS"}


def write_run(path, rows, conditions=({},), turns=None, model=None, **info):
    """A run of the model "m", whose sessions have the given numbers of turns."""
    defaults = {
        "scenario": {"title": "Synthetic", "measure": ["cost"]},
        "machine": MACHINE,
        "models": [{"name": "m", "conditions": list(conditions)} | (model or {})],
        "sessions": [{"name": name, "requests": count} for name, count in (turns or {}).items()],
    }
    with RunFolder.open(path, {}, defaults | info) as folder:
        folder.append(*rows)
    return path


def write_sweep(path, vary, models=("m",), turns=None, timing="measured", keep=lambda row: True, **model):
    """Every kind of row for a cross product. A preamble under 1,000 tokens cannot be built."""
    conditions = [dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values())]
    turns = turns or {"fix-parser": 25, "add-flag": 12}
    seeded = random.Random(0)
    rows = []
    for name, condition, session in itertools.product(models, conditions, turns):
        place = {"model": name, "session": session, "condition": condition}
        rows += _cell_rows(place, turns[session], timing, model.get("budget_bytes"), seeded)
    entry = {"engine": "llama.cpp", "window_tokens": WINDOW_TOKENS, "conditions": conditions} | model
    entries = [entry | {"name": name} for name in models]
    return write_run(path, list(filter(keep, rows)), turns=turns, models=entries)


def _cell_rows(place, turns, timing, budget_bytes, seeded):
    condition = place["condition"]
    preamble, reserve = condition.get("preamble_tokens", 1500), condition.get("reserve_tokens")
    if preamble < 1000:
        return [cell(**place, outcome="cannot_build", reason="The tools alone take 1,000 tokens.")]
    cache = condition.get("cache", "warm")
    rows, prompt, kept, compactions = [], preamble, preamble * (cache == "warm"), 0
    for number in range(turns):
        prompt += 60 + number * 137 % 330
        sent = []
        if reserve and prompt > WINDOW_TOKENS - reserve:
            sent.append(("summary", prompt - preamble, 0))
            prompt, kept, compactions = preamble + 1200, preamble, compactions + 1
        reloaded = cache in ("restart", "model_switch") and number % 8 == 7
        sent.append(("turn", prompt, 0 if cache in ("cold", "timestamp") or reloaded else kept))
        for (kind, tokens, reused), repeat in itertools.product(
            sent, range(3 if timing == "measured" else 1)
        ):
            fields = {"request": number, "kind": kind, "prompt_tokens": tokens, "reused_tokens": reused}
            seconds = (tokens - reused) * (1 + tokens / 4000) / 900
            if tokens > WINDOW_TOKENS:
                rows.append(request(**place, **fields, repeat=repeat, outcome="overflow"))
                continue
            costs = _costs(seconds * seeded.gauss(1, 0.04), tokens, reloaded, timing, budget_bytes)
            rows.append(request(**place, **fields, repeat=repeat, shared_tokens=reused, **costs))
            if timing == "derived" and number == 3:
                measured = seconds * seeded.gauss(1, 0.04)
                rows.append(check(**place, **fields, derived_seconds=seconds, measured_seconds=measured))
        kept = prompt + 20
        if timing and cache == "warm":
            outcomes = ["exact"] * 6 + ["wrong_tool", "no_call", "malformed", "unparsed_syntax"]
            outcome = seeded.choice(outcomes + ["twin"] * condition.get("duplicate_tools", 0))
            prompt_axes = {"condition": {axis: value for axis, value in condition.items() if axis != "cache"}}
            rows.append(
                choice(**place | prompt_axes, decision=f"{place['session']}#{number}", outcome=outcome)
            )
    tools = 50 * condition.get("tool_count", 8)
    categories = {
        "system_prompt": preamble - tools - 340,
        "skills": 300,
        "builtin_tools": tools,
        "template": 40,
    }
    rest = prompt - preamble
    last = categories | {
        "user": rest // 10,
        "assistant": rest // 5,
        "tool_results": rest - rest // 10 - rest // 5,
    }
    sizes = {"preamble_categories": categories, "last_prompt_categories": last}
    if reserve:
        sizes |= {"reserve_tokens": reserve, "usable_tokens": WINDOW_TOKENS - preamble - reserve}
        sizes |= {"compactions": compactions, "replies_over_reserve": 0, "replies_not_fitting": 0}
    return [cell(**place, **sizes), *rows]


def _costs(seconds, tokens, reloaded, timing, budget_bytes):
    if not timing:
        return {}
    peak_bytes = 2**30 + WINDOW_TOKENS * 100_000 + tokens * 9000
    return {
        "prefill_seconds": seconds,
        "decode_seconds": 1.2,
        "load_seconds": 2.5 if reloaded else None,
        "timing": timing,
        "memory": timing,
        "peak_bytes": peak_bytes,
        "needed_bytes": peak_bytes - (WINDOW_TOKENS - tokens) * 100_000,
        "headroom_bytes": budget_bytes and budget_bytes - peak_bytes,
        "requests_left": (WINDOW_TOKENS - tokens) // 220,
    }
