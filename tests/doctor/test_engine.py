"""The engine checks, through the real worker. GPUs are doubles."""

from types import SimpleNamespace

import pytest

from harness.doctor import engine as doctor
from harness.doctor.clock import check_clock
from harness.engines.budget import Budget
from harness.engines.devices import Gpu, Placement
from harness.launch import python_command

GIB = 2**30
MODULES = {"llama": "llama_cpp", "mlx": "mlx_lm"}


def checks(engine, model=None, budget_bytes=2 * GIB):
    pytest.importorskip(MODULES[engine])
    found = doctor.check_engine(engine, Budget(budget_bytes, "test"), model, needed=True)
    return {check.name: check for check in found}


def problems(found):
    return {name for name, check in found.items() if check.status == "problem"}


@pytest.mark.parametrize(
    ("engine", "fault", "expected"),
    [
        ("llama", "none", set()),
        ("llama", "no_wait", {"clock"}),
        ("llama", "partial", {"offload"}),
        ("llama", "nan", {"model"}),
        ("mlx", "no_eval", {"clock"}),
    ],
)
def test_each_fault_of_an_asynchronous_engine_is_caught(monkeypatch, engine, fault, expected):
    def command(_, *arguments):
        return python_command("tests.doctor.doubles", *arguments, fault)

    monkeypatch.setattr("harness.engines.process.python_command", command)
    found = checks(engine)
    assert problems(found) == expected
    assert all(found[name].remedy for name in expected)
    if fault == "none":
        assert {check.status for check in found.values()} == {"ok"}
        assert found["offload"].found == "5 of 5 layers are on the GPU"


@pytest.mark.parametrize(
    ("timed", "late", "status"),
    [([0.03], [0, 0.5, 0, 0, 0.5, 0, 0.5], "ok"), ([0.006, 0.5, 0.006, 0.006], [0.024], "problem")],
)
def test_a_few_held_up_rounds_do_not_change_the_verdict(timed, late, status):
    rounds = zip(timed * 20, late * 20, strict=False)
    worker = SimpleNamespace(run_and_collect=lambda _: next(rounds))
    assert check_clock(worker, "llama", on_gpu=True).status == status


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os.kill(os.getpid(), 15)", "signal 15"),
        ("raise OSError('no /Users/Ann Lee/lib/libllama.dylib')", "no libllama.dylib"),
    ],
)
def test_an_import_that_fails_or_crashes_is_a_finding(monkeypatch, tmp_path, code, cause):
    pytest.importorskip("llama_cpp")
    (tmp_path / "llama_cpp.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    found = checks("llama")
    assert list(found) == ["version", "import"] and problems(found) == {"import"}
    assert cause in found["import"].found and "pip install" in found["import"].remedy


@pytest.mark.parametrize(("version", "status"), [("0.3.1", "problem"), ("0.3.99", "ok"), ("0.4", "problem")])
def test_versions_are_held_to_the_bounds_that_we_declare(monkeypatch, version, status):
    monkeypatch.setattr(doctor.metadata, "version", lambda _: version)
    assert doctor._check_version("llama").status == status


@pytest.mark.parametrize(("needed", "status"), [(True, "problem"), (False, "note")])
def test_only_a_needed_engine_is_missed(monkeypatch, needed, status):
    monkeypatch.setattr(doctor, "is_installed", lambda _: False)
    (check,) = doctor.check_engine("mlx", Budget(GIB, "test"), None, needed)
    assert check.status == status and "'mlx-lm<" in check.remedy and "llama" not in check.remedy


def test_apple_silicon_needs_metal_and_a_virtual_gpu_is_named(monkeypatch):
    monkeypatch.setattr(doctor, "is_apple_silicon", lambda: True)
    without = doctor._check_gpus("llama", [])
    assert without.status == "problem" and "GGML_METAL=on" in without.remedy
    assert doctor._check_gpus("llama", [Gpu("Apple Paravirtual device", 5 * GIB)]).status == "note"
    assert "CPU does operations" in doctor._check_offload("llama", Placement(5, 5, 34)).found


def test_placement_is_read_from_the_log_of_the_real_engine(tiny):
    with doctor.Worker(*tiny("dense", "llama"), doctor.SETTINGS, None) as worker:
        placement, on_cpu = worker.placement(), worker.describe()["device"] == "CPU"
    assert placement[:2] == (3, 0 if on_cpu else 3) and placement.graph_splits >= 1


def test_a_named_model_runs_only_if_it_fits(tiny_name):
    name = tiny_name("hybrid", "llama")
    assert checks("llama", name)["model"].found == "tiny-hybrid-llama.gguf runs"
    assert "predicted not to fit" in checks("llama", name, budget_bytes=2**20)["model"].found
