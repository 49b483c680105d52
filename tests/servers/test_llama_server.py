import numpy as np
import pytest

from harness.errors import UserError
from harness.experiment.progress import Progress
from harness.experiment.served.opening import open_served
from harness.models import open_model
from tests.report.reading import prose
from tests.runs import command, info, rows
from tests.servers import real
from tests.servers.running import (
    PRIVATE,
    TURNS,
    check_reuse,
    doctor,
    outcomes,
    run,
    saved_text,
    scenario,
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    real.on_path("llama-server")
    return real.tiny_model("dense", "llama", tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    with real.llama_server(model, tmp_path_factory.mktemp("home"), window_tokens=4096) as server:
        yield server


def test_its_tokenizer_is_the_models(server, model):
    lent, own = open_served(server.url, None, 60, print).model, open_model(model)
    text = "<|im_start|>user\nGrüße, 合計 12\u2028<tool_call> x<|im_end|>\n"
    assert np.array_equal(lent.tokenizer.encode(text), own.tokenizer.encode(text))
    assert np.array_equal(lent.tokenizer.token_starts(text), own.tokenizer.token_starts(text))
    assert lent.tokenizer.decode(own.tokenizer.encode(text)) == text
    assert {"<|im_start|>", "<|im_end|>"} <= set(lent.tokenizer.markers) <= set(own.tokenizer.markers)
    assert (lent.window_tokens, lent.shape.layers) == (4096, own.shape.layers)


def test_cache_states(server, tmp_path):
    states = ["fresh", "cold", "warm", "subagent", "timestamp", "restart", "disk"]
    out = run(tmp_path, f"{server.url}#any", {"cache": states}, repeats=2)
    assert {row["condition"]["cache"] for row in rows(out)} == set(states[:5])
    check_reuse(out)
    assert {row["reused_tokens"] for row in rows(out, cache="cold")} == {0}
    assert {row["prefill_clock"] for row in rows(out)} == {"server"}
    assert all(row["shared_tokens"] < row["preamble_tokens"] + 30 for row in rows(out, cache="timestamp"))
    assert all(r["reused_tokens"] > r["preamble_tokens"] for r in rows(out, cache="subagent") if r["request"])
    assert outcomes(out, "cells")[-2:] == ["unsupported"] * 2
    assert "These waits are by our clock" in prose(out)


def test_the_command_with_a_url_alone(server, tmp_path):
    path = scenario(
        tmp_path, "unused", measure=["cost", "tool_choice"], choice_modes=["generate", "probability"]
    )
    url, out = f"http://someone:hunter2@localhost:{server.port}/v1#name", tmp_path / "run"
    done = command("run", path, "--model", url, "--out", out)
    assert done.returncode == 0, done.stderr
    assert "Probability mode needs logits" in done.stderr and "Served by llama-server" in done.stdout
    assert outcomes(out, "choices") == ["exact", "wrong_tool", "exact", "wrong_tool"]
    (entry,) = info(out)["models"]
    assert (entry["name"], entry["window_tokens"]) == ("tiny-dense-llama.gguf on llama-server", 4096)
    assert entry["server"]["counts_agree"]
    for private in ("localhost", "someone", "hunter2", PRIVATE, str(tmp_path.parent)):
        assert private not in saved_text(out)


def test_a_prompt_beyond_its_window_overflows(server, tmp_path):
    out = run(tmp_path, server.url, window=8192, result_chars=4500)
    assert outcomes(out)[0] == "ok" and outcomes(out)[-1] == "overflow"
    assert rows(out)[-1]["prefill_seconds"] is None


def test_the_doctor_finds_nothing_wrong(server, tmp_path):
    assert set(doctor(tmp_path, server.url).values()) == {"reused"}
    assert "Nothing needs to change." in prose(tmp_path / "run")


def test_the_doctor_finds_a_missing_host_cache(model, tmp_path):
    options = ("-np", 1, "--cache-ram", 0)
    with real.llama_server(model, tmp_path / "home", *options, window_tokens=2048) as server:
        verdicts = doctor(tmp_path, server.url)
    assert verdicts == dict.fromkeys(("identical", "appended", "edited"), "reused") | {
        "intervened": "read again"
    }
    assert "Raise --cache-ram" in prose(tmp_path / "run")


def test_a_killed_server_ends_the_run_and_the_same_command_resumes(model, tmp_path, monkeypatch):
    with real.llama_server(model, tmp_path / "home") as server, monkeypatch.context() as patch:
        patch.setattr(Progress, "fed", lambda *_: (server.process.kill(), server.process.wait()))
        with pytest.raises(UserError, match="stopped answering"):
            run(tmp_path, server.url)
    first, *rest = rows(tmp_path / "run")
    assert [row["outcome"] for row in rest] == ["unreachable", "not_reached", "not_reached"]
    with real.llama_server(model, tmp_path / "home", port=server.port) as server:
        out = run(tmp_path, server.url)
    assert outcomes(out) == ["ok"] * TURNS and rows(out)[0] == first
