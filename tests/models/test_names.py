import json
import shutil
import subprocess
import sys

import gguf
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.errors import UserError
from harness.models import open_model
from harness.models.names import find_source
from tests import tiny_models
from tests.models.files import edit_json, split_gguf


def test_a_gguf_file_gives_its_template_window_and_stops(gguf_path):
    model = open_model(f" {gguf_path} ")
    assert (model.name, model.engine, model.window_tokens) == (gguf_path.name, "llama", 8192)
    assert (model.bos_token, model.eos_token) == ("<|endoftext|>", "<|im_end|>")
    assert model.chat_template == tiny_models.CHATML
    assert model.tokenizer.encode("<|im_end|>")[0] in model.stop_ids


@pytest.mark.parametrize(
    ("typed", "quant", "engine"),
    [("q4_k_m", "Q4_K_M", "llama"), ("4BIT", "4bit", "mlx"), ("f16", "F16", "llama")],
)
def test_the_quant_picks_the_engine(folder, typed, quant, engine):
    model = open_model(f"{folder}/:{typed}")
    assert (model.name, model.engine) == (f"{folder.name}:{quant}", engine)


@pytest.mark.parametrize(
    ("system", "machine", "quant"), [("Darwin", "arm64", "4bit"), ("Linux", "x86_64", "Q4_0")]
)
def test_the_machine_picks_the_default_quant(folder, monkeypatch, system, machine, quant):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert find_source(str(folder)).name == f"{folder.name}:{quant}"


def test_a_folder_saved_by_mlx_runs_as_it_is(tmp_path):
    model = open_model(tiny_models.build("dense", "mlx", tmp_path))
    assert (model.name, model.engine, model.shape.activation_bytes) == ("tiny-dense-mlx", "mlx", 4)


def test_a_quantised_folder_is_not_quantised_again(folder):
    edit_json(folder / "config.json", quantization={"bits": 4, "group_size": 64})
    assert find_source(f"{folder}:4bit").quant is None
    with pytest.raises(UserError, match="already quantised"):
        find_source(f"{folder}:8bit")


@pytest.mark.parametrize(
    ("quant", "chosen", "published"),
    [
        ("", "m-Q4_K_M.gguf", "Q4_K_M"),
        (":ud-q4_k_m", "m-UD-Q4_K_M.gguf", "UD-Q4_K_M"),
        (":Q4_K_XL", "m-UD-Q4_K_XL.gguf", "UD-Q4_K_XL"),
        (":F16", "m.f16.gguf", "F16"),
        (":b-Q8_0.gguf", "b-Q8_0.gguf", "b-Q8_0.gguf"),
    ],
)
def test_choosing_among_ggufs(tmp_path, quant, chosen, published):
    for name in (
        "m-Q4_K_M",
        "m-UD-Q4_K_M",
        "m-UD-Q4_K_XL",
        "m.f16",
        "m-BF16",
        "mmproj-F16",
        "a-Q8_0",
        "b-Q8_0",
    ):
        (tmp_path / f"{name}.gguf").touch()
    source = find_source(f"{tmp_path}{quant}")
    assert (source.weight_names, source.name) == ((chosen,), f"{tmp_path.name}:{published}")
    with pytest.raises(UserError, match=r"a-Q8_0\.gguf, b-Q8_0\.gguf"):
        find_source(f"{tmp_path}:Q8_0")
    with pytest.raises(UserError, match=r"has no Q2_K.*BF16, F16, Q4_K_M"):
        find_source(f"{tmp_path}:Q2_K")


def test_any_part_names_a_split_gguf(gguf_path, tmp_path):
    parts = split_gguf(gguf_path, tmp_path / "split" / "m.gguf")
    model = open_model(str(parts[1]))
    assert model.weights_bytes == pytest.approx(open_model(str(gguf_path)).weights_bytes, rel=0.01)
    parts[2].unlink()
    with pytest.raises(UserError, match=r"00003-of-00003\.gguf is missing"):
        open_model(str(parts[0]))


def test_a_file_without_an_extension_may_be_a_gguf(gguf_path, tmp_path):
    assert open_model(str(shutil.copy(gguf_path, tmp_path / "sha256:ab12"))).shape.architecture == "llama"


def test_a_vision_projector_is_refused(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "vision.gguf", "clip")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with pytest.raises(UserError, match="vision projector"):
        open_model(str(tmp_path / "vision.gguf"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("http://127.0.0.1:8080/v1#name", "server URL"),
        ("", "no model at"),
        ("llama3:8b", "no model at"),
        ("models/absent.gguf", "no model at"),
        ("./absent/folder", "no model at"),
        ("x" * 5000, "no model at"),
        ("{folder}:Q9_9", "Use one of 4bit"),
        ("{folder}/model.safetensors", "Name the folder"),
        ("{folder}/config.json", "Name a model's folder"),
        ("{folder}.gguf:Q4_0", "Leave out :Q4_0"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_names(folder, name, message):
    with pytest.raises(UserError, match=message):
        open_model(name.format(folder=folder))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("content", [b'{"a": ', b"[]", b"\xff\xfe", b"[" * 100_000], ids=range(4))
def test_corrupt_json_is_named(folder, name, content):
    (folder / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        open_model(str(folder))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(at=st.integers(0, 700), value=st.integers(0, 255))
def test_a_damaged_gguf_header_is_read_or_refused(gguf_path, at, value):
    data = bytearray(gguf_path.read_bytes())
    data[at] = value
    gguf_path.with_stem("damaged").write_bytes(data)
    try:
        assert find_source(str(gguf_path.with_stem("damaged"))).shape.architecture
    except UserError as error:
        assert "damaged.gguf" in str(error)


@pytest.mark.parametrize("kept_bytes", [0, 3, 1000, -1000])
def test_a_truncated_gguf_is_refused(gguf_path, kept_bytes):
    gguf_path.write_bytes(gguf_path.read_bytes()[:kept_bytes])
    with pytest.raises(UserError, match="cut short"):
        open_model(str(gguf_path))


def test_templates_and_stops_come_from_every_usual_place(folder):
    named = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]
    edit_json(folder / "tokenizer_config.json", chat_template=named, eos_token={"content": "<|im_start|>"})
    (folder / "generation_config.json").write_text("\ufeff" + json.dumps({"eos_token_id": [0, 7]}))
    model = open_model(str(folder))
    assert (model.chat_template, model.stop_ids) == ("tools", {0, 1, 2, 7})
    (folder / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfa\r\nb")
    assert open_model(str(folder)).chat_template == "a\nb"


def test_a_tokenizer_alone_is_enough_to_plan(folder):
    (folder / "model.safetensors").unlink()
    (folder / "config.json").unlink()
    model = open_model(str(folder))
    assert len(model.tokenizer.encode("hello"))
    assert (model.window_tokens, model.shape.layers, model.weights_bytes) == (None, None, None)


def test_opening_imports_nothing_heavy(folder):
    code = "import sys, harness.models as m; m.open_model(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, folder], text=True).split()
    assert not {"transformers", "mlx", "llama_cpp", "huggingface_hub"} & set(modules)
