"""Derived times beside `--exact` ones, on sessions that played no part in designing the profile."""

from collections import defaultdict
from statistics import median

import pytest

from harness.shipped import DATA
from tests import tiny_models
from tests.conftest import SMOL
from tests.runs import command, rows, write_scenario

REPEATS = 3


def compare(benchmark, folder, session, model, vary, **keys):
    scenario = write_scenario(folder, model, vary, [session], window=8192, repeats=REPEATS, **keys)
    benchmark.pedantic(command, ("run", scenario, "--out", folder / "derived"), {"check": True}, rounds=1)
    command("run", scenario, "--exact", "--out", folder / "exact", check=True)
    derived, repeats = {key(row): row for row in rows(folder / "derived")}, defaultdict(list)
    for row in rows(folder / "exact"):
        assert row["timing"] == "measured"
        repeats[key(row)].append(row)
    assert derived.keys() == repeats.keys()
    # Rows that the run chose to measure would flatter the comparison.
    pairs = [(row, repeats[name]) for name, row in derived.items() if row["timing"] == "derived"]
    parts = {"all": pairs}
    parts |= {
        cache: [pair for pair in pairs if pair[0]["condition"]["cache"] == cache] for cache in vary["cache"]
    }
    for name, part in parts.items():
        benchmark.extra_info[name] = errors(part, "prefill_seconds")
    benchmark.extra_info |= {
        "decode": errors(pairs, "decode_seconds"),
        "peak": errors(pairs, "peak_bytes"),
        "repeat_noise": errors(
            [(first, [second]) for first, second, *_ in repeats.values()], "prefill_seconds"
        ),
    }


def key(row):
    return str(row["condition"]), row["request"], row["kind"]


def errors(pairs, field):
    values = [(ours[field], median(row[field] for row in true)) for ours, true in pairs if true[0][field]]
    if not values:
        return None
    each = [abs(ours / true - 1) for ours, true in values]
    total = sum(ours for ours, _ in values) / sum(true for _, true in values) - 1
    return f"{len(values)} rows, median {median(each):.1%}, worst {max(each):.1%}, total {total:+.1%}"


def test_llama(benchmark, samples, tmp_path):
    pytest.importorskip("llama_cpp")
    session = samples / "paired" / "pi-compacted" / "session.jsonl"
    keys = {"max_requests": 10, "tool_count": 5, "preamble_tokens": 1500, "reserve_tokens": 4096}
    compare(benchmark, tmp_path, session, f"{SMOL}:Q4_0", {"cache": ["warm", "fresh", "cold"]}, **keys)


def test_mlx(benchmark, tmp_path, fast_mlx):
    """With random weights, since repeating SmolLM2's replay on a CPU takes most of an hour."""
    model = tiny_models.build(
        "dense", "mlx", tmp_path, layers=6, hidden=256, feed_forward=768, heads=4, kv_heads=2
    )
    session, vary = DATA / "sessions" / "fix-bug.jsonl", {"cache": ["warm", "fresh", "cold"]}
    compare(benchmark, tmp_path, session, model, vary, max_requests=12)
