import json
import re
from functools import partial

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness.cli.fit import fit
from harness.costs.fit import fit_model
from harness.errors import UserError
from harness.models.names import find_source
from harness.models.shape_config import shape_from_config
from tests import tiny_models

GIB = 2**30
CONFIG = {
    "model_type": "qwen3",
    "num_hidden_layers": 10,
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "max_position_embeddings": 4096,
}


def run(*arguments):
    app = typer.Typer()
    app.command()(fit)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def answer(*arguments):
    return json.loads(run("--json", "--budget", "24GiB", *arguments))


@pytest.fixture
def config(tmp_path):
    def write(**changes):
        path = tmp_path / "[bold]mine.JSON"
        path.write_text("\ufeff" + json.dumps(CONFIG | changes, indent=1), encoding="utf-8", newline="\r\n")
        return path

    return write


@pytest.fixture(scope="module", params=tiny_models.ENGINES)
def source(request, tmp_path_factory):
    return find_source(
        tiny_models.build("dense", request.param, tmp_path_factory.mktemp("fit"), window=40_000)
    )


@pytest.mark.parametrize("engine", ["llama", "mlx"])
def test_the_published_configs(samples, engine):
    folder = samples / "model-configs"
    expected = re.findall(
        r"^\| `(.+?)` .* \| ([\d,]+) \|$", (folder / "SOURCES.md").read_text(), re.MULTILINE
    )
    assert len(expected) == len(list(folder.glob("*.json")))
    for name, size in expected:
        small, large = (
            answer(folder / f"{name}_config.json", "--engine", engine, "--window", n) for n in ("8k", "9k")
        )
        assert (
            small["kv_bytes_per_token"]
            == (large["kv_bytes"] - small["kv_bytes"]) / 1024
            == int(size.replace(",", ""))
        )


def test_prefill_scratch_outgrows_the_cache_of_the_35b_model(samples):
    path = samples / "model-configs" / "Qwen--Qwen3.5-35B-A3B_config.json"
    mlx, llama = (answer(path, "--window", "128k", "--engine", engine) for engine in ("mlx", "llama"))
    assert mlx["kv_bytes"] == llama["kv_bytes"] == 2.5 * GIB
    assert [round(result["state_bytes"] / 2**20, 1) for result in (mlx, llama)] == [61.4, 62.8]
    assert mlx["device"] == "metal"
    assert 8 * GIB < mlx["scratch_bytes"] < 10 * GIB
    eight, four, smaller_step, *_ = mlx["alternatives"]
    assert [round(option["kv_bytes"] / GIB, 2) for option in (eight, four)] == [1.33, 0.70]
    assert 2 * GIB < smaller_step["scratch_bytes"] < 2.5 * GIB
    assert llama["alternatives"][-1]["scratch_bytes"] == mlx["scratch_bytes"]


def test_what_a_config_cannot_tell_is_null(config):
    result = answer(config(), "--window", "8k")
    assert (result["kv_bytes"], result["state_bytes"]) == (10 * 2 * 256 * 2 * 8192, 0)
    assert [result[key] for key in ("weights_bytes", "headroom_bytes", "max_window", "fits")] == [None] * 4
    assert "beyond the model's own 4,096" in result["notes"][0]
    assert answer(config(), "--budget", "10MiB")["fits"] is False
    unknown = answer(config(model_type="homemade"))
    assert (unknown["kv_bytes"], unknown["scratch_bytes"], unknown["alternatives"]) == (None, None, [])


@given(budget_bytes=st.integers(10**6, 10**8), device=st.sampled_from(["cpu", "metal"]))
def test_the_largest_window_fits_and_the_next_does_not(source, budget_bytes, device):
    at = partial(fit_model, source, budget_bytes, device=device)
    largest = at().asked.max_window
    assert largest <= 40_000
    if largest:
        assert at(window_tokens=largest).asked.fits
    if largest < 40_000:
        assert not at(window_tokens=min(40_000, largest + 256)).asked.fits


def test_cached_conversations_fill_the_headroom(source):
    first = fit_model(source, GIB, window_tokens=2048).asked
    assert first.headroom_bytes == GIB - first.peak_bytes
    budget_bytes = first.peak_bytes + 3 * first.conversation_bytes
    counts = [
        fit_model(source, budget_bytes - less, window_tokens=2048).asked.cached_conversations
        for less in (0, 1)
    ]
    assert counts == [3, 2]


def test_mlx_is_offered_no_quantised_sliding_cache(config):
    path = config(model_type="gemma3_text", sliding_window=512)
    assert {option["kv_bits"] for option in answer(path, "--engine", "mlx")["alternatives"]} == {16}
    with pytest.raises(UserError, match="cannot quantise"):
        answer(path, "--engine", "mlx", "--kv-bits", 8)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, ["--window", "0"], "cannot be 0 tokens"),
        ({}, ["--prefill-step", "99999m"], "Give from 1"),
        ({}, ["--kv-bits", "5"], "16, 8 or 4"),
        ({"max_position_embeddings": None}, [], "--window"),
    ],
)
def test_bad_options(config, changes, options, message):
    with pytest.raises(UserError, match=message):
        answer(config(**changes), *options)


def test_the_terminal_shows_the_verdict_and_keeps_names_as_text(config, tmp_path):
    shown = run(config(), "--budget", "10MiB", "--engine", "MLX")
    assert shown.startswith("[bold]mine.JSON at 4,096 tokens does not fit in 10.0 MiB")
    assert "MLX on Metal" in shown
    assert "--prefill-step 512" in shown
    gguf = tiny_models.build("dense", "llama", tmp_path)
    assert run(gguf).startswith("tiny-dense-llama.gguf at 8,192 tokens fits in")
    with pytest.raises(UserError, match="runs on llama"):
        run(gguf, "--engine", "mlx")


def test_a_multimodal_gemma_3_gets_the_sizes_that_its_file_leaves_out():
    inner = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 6, "sliding_window": 1024}
    shape = shape_from_config({"model_type": "gemma3", "vocab_size": 262208, "text_config": inner}, "mlx")
    assert shape.sliding_window_tokens == 1024
    assert {(layer.heads, layer.kv_heads, layer.key_dim) for layer in shape.layers} == {(8, 4, 256)}
