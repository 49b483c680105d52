import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from harness.errors import UserError
from harness.models import fetch_weights, open_model
from harness.models.cache import cached
from harness.models.names import find_source
from tests import tiny_models
from tests.models.files import edit_json, split_gguf

IDS = list(range(3, 300))
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}


def llama_logits(path):
    llama_cpp = pytest.importorskip("llama_cpp")
    model = llama_cpp.Llama(str(path), n_threads=1, n_threads_batch=1, verbose=False)
    model.eval(IDS)
    return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), (model.n_vocab(),)).copy()


def mlx_logits(path):
    import mlx.core as mx
    import mlx_lm

    model, _ = mlx_lm.load(str(path))
    return np.array(model(mx.array([IDS]))[0, -1].astype(mx.float32))


def fetch(name):
    return fetch_weights(open_model(str(name)))


@pytest.mark.parametrize(
    "changes",
    [{}, {"rope_scaling": LLAMA3_ROPE}, {"rope_scaling": {"type": "linear", "factor": 4.0}}],
    ids=["plain", "llama3", "linear"],
)
def test_a_converted_gguf_gives_the_logits_of_mlx(tmp_path, changes):
    pytest.importorskip("llama_cpp")
    pytest.importorskip("mlx_lm")
    folder = Path(tiny_models.build("dense", "mlx", tmp_path, heads=4, kv_heads=2))
    edit_json(folder / "config.json", **changes)
    np.testing.assert_allclose(llama_logits(fetch(f"{folder}:F32").path), mlx_logits(folder), atol=0.01)


def test_bfloat16_weights_convert_to_gguf(folder):
    pytest.importorskip("llama_cpp")
    pytest.importorskip("mlx_lm")
    rounded = fetch(f"{folder}:bfloat16").path
    assert open_model(str(rounded)).shape.activation_bytes == 2
    np.testing.assert_allclose(llama_logits(fetch(f"{rounded}:F32").path), mlx_logits(folder), atol=0.05)


@pytest.mark.parametrize(
    ("quant", "package"), [("Q4_K_M", "llama_cpp"), ("Q4_0", "llama_cpp"), ("4bit", "mlx_lm")]
)
def test_a_quant_is_close_to_its_source_and_to_its_estimated_size(tmp_path, quant, package, capfd):
    pytest.importorskip(package)
    source = Path(tiny_models.build("dense", "llama", tmp_path, hidden=256, feed_forward=256)).with_suffix("")
    model = open_model(f"{source}:{quant}")
    path = fetch_weights(model).path
    output = capfd.readouterr()
    assert (output.out, len(output.err.splitlines())) == ("", 1)
    assert model.weights_bytes == pytest.approx(find_source(str(path)).weights_bytes, rel=0.01)
    logits, original = (mlx_logits, source) if quant == "4bit" else (llama_logits, f"{source}.gguf")
    assert np.corrcoef(logits(path), logits(original))[0, 1] > 0.9


def test_conversion_happens_once_until_the_source_changes(folder, cache, capsys):
    pytest.importorskip("llama_cpp")
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(fetch, [f"{folder}:Q8_0"] * 2)
    assert first == second
    assert first.sha256 == hashlib.sha256(first.path.read_bytes()).hexdigest()
    assert capsys.readouterr().err.count("Converting") == 1
    tiny_models.build("dense", "llama", folder.parent, seed=1)
    assert fetch(f"{folder}:Q8_0").sha256 != first.sha256
    assert len(list(cache.rglob("*.gguf"))) == 1


def test_the_hash_follows_a_file_that_keeps_its_size_and_date(gguf_path):
    before, status = fetch(gguf_path), gguf_path.stat()
    gguf_path.write_bytes(gguf_path.read_bytes()[:-4] + b"\1\2\3\4")
    os.utime(gguf_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fetch(gguf_path).sha256 != before.sha256


def test_a_split_gguf_runs_from_its_first_part(gguf_path, tmp_path):
    parts = split_gguf(gguf_path, tmp_path / "split" / "Q8_0" / "m-Q8_0.gguf")
    weights = fetch(f"{tmp_path / 'split'}:q8_0")
    assert weights.path == parts[0]
    np.testing.assert_allclose(llama_logits(weights.path), llama_logits(gguf_path), atol=1e-5)
    parts[2].write_bytes(parts[2].read_bytes()[:-100])
    with pytest.raises(UserError, match=r"00003\.gguf.*cut short"):
        fetch(parts[0])


@pytest.mark.parametrize(
    ("changes", "quant", "message"),
    [
        ({"model_type": "qwen3"}, "Q4_0", "Name a GGUF repository"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "Q4_0", "yarn"),
        ({"model_file": "code.py"}, "4bit", "never run"),
        ({"auto_map": {"AutoModel": "code.Model"}}, "Q4_0", "never run"),
        ({"auto_map": {"AutoModel": "code.Model"}, "model_type": "homemade"}, "4bit", "never run"),
    ],
)
def test_what_cannot_run_is_refused_but_can_be_planned(folder, changes, quant, message):
    edit_json(folder / "config.json", **changes)
    model = open_model(f"{folder}:{quant}")
    with pytest.raises(UserError, match=message):
        fetch_weights(model)


def test_code_beside_a_model_is_neither_run_nor_copied(folder, monkeypatch):
    pytest.importorskip("mlx_lm")
    edit_json(folder / "config.json", auto_map={"AutoModel": "numpy.Model"})
    (folder / "numpy.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(folder)
    assert not list(fetch(".:8bit").path.glob("*.py"))
    assert not (folder / "ran").exists()


def test_truncated_safetensors_are_refused(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match="cut short"):
        fetch(folder)


def test_a_missing_shard_is_named(folder):
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    with pytest.raises(UserError, match=r"00002-of-00002\.safetensors is missing"):
        fetch(folder)


def test_a_failed_conversion_is_one_line_and_leaves_nothing(folder, cache):
    pytest.importorskip("llama_cpp")
    edit_json(folder / "config.json", num_hidden_layers=1)
    with pytest.raises(UserError, match=r"\ACould not convert .*layers\.1.*\Z"):
        fetch(f"{folder}:Q4_0")
    assert not list(cache.glob("converted/*/*"))


def test_a_missing_engine_is_named(folder, monkeypatch):
    monkeypatch.setattr("harness.models.packages.find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"needs mlx-lm.*pip install.* 'mlx-lm[<>]"):
        fetch(f"{folder}:4bit")


def test_a_full_disk_is_refused_before_converting(folder, monkeypatch):
    pytest.importorskip("llama_cpp")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match=r"needs .* free.*PREAMBLE_BENCH_CACHE"):
        fetch(f"{folder}:Q4_0")


def test_a_killed_writer_leaves_no_entry(cache):
    code = (
        "import os; from harness.models.cache import cached;"
        "cached('kind', 1, 1, lambda folder: ((folder / 'half').touch(), os.kill(os.getpid(), 9)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert list(cache.rglob("half"))
    assert (cached("kind", 1, 1, lambda folder: (folder / "whole").touch()) / "whole").exists()
    assert not list(cache.rglob("half"))
