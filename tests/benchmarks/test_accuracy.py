"""Derived times beside `--exact` ones, on sessions that played no part in designing the profile."""

from statistics import median

import pytest

from harness.shipped import DATA
from tests.conftest import SMOL
from tests.runs import command, info, rows, write_scenario

FOUR_AXES = {
    "preamble_tokens": [1500, 2200],
    "tool_count": [5, 6],
    "reserve_tokens": [1024, 5120],
    "cache": ["warm", "cold"],
}


def compare(benchmark, folder, session, quant, vary, **keys):
    scenario = write_scenario(folder, f"{SMOL}:{quant}", vary, [session], window=8192, **keys)
    benchmark.pedantic(command, ("run", scenario, "--out", folder / "derived"), {"check": True}, rounds=1)
    command("run", scenario, "--exact", "--out", folder / "exact", check=True)
    derived, exact = (
        {(str(row["condition"]), row["request"], row["kind"]): row for row in rows(folder / name)}
        for name in ("derived", "exact")
    )
    assert derived.keys() == exact.keys() and {row["timing"] for row in exact.values()} == {"measured"}
    # Rows that the run chose to measure would flatter the comparison.
    pairs = [(row, exact[key]) for key, row in derived.items() if row["timing"] == "derived"]
    parts = {"all": pairs}
    parts |= {
        cache: [pair for pair in pairs if pair[0]["condition"]["cache"] == cache] for cache in vary["cache"]
    }
    for name, part in parts.items():
        benchmark.extra_info[name] = errors(part, "prefill_seconds")
    benchmark.extra_info |= {
        "decode": errors(pairs, "decode_seconds"),
        "peak": errors(pairs, "peak_bytes"),
        "repeat_noise": info(folder / "exact")["models"][0]["noise"],
    }


def errors(pairs, field):
    values = [(ours[field], true[field]) for ours, true in pairs if true[field]]
    if not values:
        return None
    each = [abs(ours / true - 1) for ours, true in values]
    total = sum(ours for ours, _ in values) / sum(true for _, true in values) - 1
    return f"{len(values)} rows, median {median(each):.1%}, worst {max(each):.1%}, total {total:+.1%}"


def test_llama(benchmark, samples, tmp_path):
    pytest.importorskip("llama_cpp")
    session = samples / "paired" / "pi-compacted" / "session.jsonl"
    compare(benchmark, tmp_path, session, "Q4_0", FOUR_AXES, max_requests=8)


def test_mlx(benchmark, tmp_path, fast_mlx):
    session, vary = DATA / "sessions" / "write-tests.jsonl", {"cache": ["warm", "fresh", "cold"]}
    compare(benchmark, tmp_path, session, "float32", vary, max_requests=9)
