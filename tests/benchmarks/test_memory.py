"""Predicted against measured peak memory. The figures are in each benchmark's extra_info.

No size here was used to choose the formulas' constants, and the weights are a small part of each peak.
"""

import re
import statistics
import sys
from pathlib import Path

import pytest

from harness.costs.memory import Settings, predict_memory
from harness.costs.ops import Feed
from harness.engines.worker import Worker
from harness.models import fetch_weights, open_model
from harness.prompts.tokens import Tokens
from tests import tiny_models

TARGET = 0.05
PACKAGES = {"llama": "llama_cpp", "mlx": "mlx_lm"}
SIZES = [
    {"layers": 6, "period": 3, "hidden": 160, "feed_forward": 448, "heads": 3, "kv_heads": 1},
    {
        "layers": 4,
        "period": 2,
        "hidden": 224,
        "feed_forward": 576,
        "heads": 5,
        "kv_heads": 5,
        "state_heads": 6,
    },
]
# Each model's settings, and the requests that one conversation makes in turn.
RUNS = [
    (Settings(6144, prefill_step_tokens=384), (1400, 450, 40, 1900, 700)),
    (Settings(5120), (2300, 90, 1250, 380)),
]


def feed(worker, depth_tokens, new_tokens):
    worker.reset_peak()
    worker.run([Feed(Tokens.of(3 + token * 7 % 2000 for token in range(new_tokens)), depth_tokens)])
    return worker.memory()


def compare(model, settings, requests):
    rows, depth_tokens = [], 0
    with Worker(model, fetch_weights(model), settings, None) as worker:
        for new_tokens in requests:
            measured = feed(worker, depth_tokens, new_tokens)
            predicted = predict_memory(model, settings, depth_tokens=depth_tokens, new_tokens=new_tokens)
            rows.append(
                {
                    "depth_tokens": depth_tokens,
                    "new_tokens": new_tokens,
                    "measured_bytes": measured.peak_bytes,
                    "error": predicted.peak_bytes / measured.peak_bytes - 1,
                    "weights_share": measured.weights_bytes / measured.peak_bytes,
                }
            )
            depth_tokens += new_tokens
    return rows


@pytest.mark.parametrize("kind", tiny_models.KINDS)
@pytest.mark.parametrize("engine", tiny_models.ENGINES)
def test_predicted_peak(benchmark, tmp_path, engine, kind):
    pytest.importorskip(PACKAGES[engine])
    models = [
        open_model(tiny_models.build(kind, engine, tmp_path / str(number), sliding_window=384, **size))
        for number, size in enumerate(SIZES)
    ]
    rows = benchmark.pedantic(
        lambda: [row for model in models for run in RUNS for row in compare(model, *run)], rounds=1
    )
    errors = [abs(row["error"]) for row in rows]
    benchmark.extra_info |= {
        "median_error": statistics.median(errors),
        "largest_error": max(errors),
        "within_target": f"{sum(error <= TARGET for error in errors)} of {len(errors)}",
        "median_weights_share": statistics.median(row["weights_share"] for row in rows),
        "requests": rows,
    }
    assert statistics.median(errors) <= TARGET


def resident_bytes(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, resident memory leaves out the GPU's buffers")
@pytest.mark.parametrize(("engine", "quant", "tokens"), [("llama", "Q4_0", 2000), ("mlx", "float32", 500)])
def test_reported_peak_against_resident_memory(benchmark, tmp_path, engine, quant, tokens):
    pytest.importorskip(PACKAGES[engine])
    # A worker whose model is next to nothing shows what Python and the engine's code take.
    tiny = open_model(tiny_models.build("dense", engine, tmp_path))
    with Worker(tiny, fetch_weights(tiny), Settings(256), None) as worker:
        overhead_bytes = -feed(worker, 0, 2).peak_bytes + resident_bytes(worker.pid, "VmHWM")
    model, settings = open_model(f"HuggingFaceTB/SmolLM2-135M-Instruct:{quant}"), Settings(8192)
    with Worker(model, fetch_weights(model), settings, None) as worker:
        reported = benchmark.pedantic(feed, (worker, 0, tokens), rounds=1)
        resident = resident_bytes(worker.pid, "VmHWM") - overhead_bytes
    predicted = predict_memory(model, settings, depth_tokens=0, new_tokens=tokens)
    benchmark.extra_info |= {
        "predicted_bytes": predicted.peak_bytes,
        "reported_bytes": reported.peak_bytes,
        "resident_bytes": resident,
        "overhead_bytes": overhead_bytes,
    }
    assert predicted.peak_bytes == pytest.approx(reported.peak_bytes, rel=TARGET)
