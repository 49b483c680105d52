import pytest

from harness.engines.servers.ollama import Ollama
from harness.engines.servers.recognise import connect
from harness.errors import UserError
from tests.report.reading import prose
from tests.runs import info, rows
from tests.servers import real
from tests.servers.running import TURNS, doctor, outcomes, run

WINDOW_TOKENS = 2048


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    real.on_path("ollama")
    model = real.tiny_model("dense", "llama", tmp_path_factory.mktemp("model"))
    with real.ollama(model, tmp_path_factory.mktemp("home"), WINDOW_TOKENS) as server:
        yield server


def loads(server):
    return server.log.read_text().count("llama runner started") // 2  # It says so twice.


def load(server, **options):
    server.ask("/api/chat", {"model": "tiny", "messages": [], "options": options})


def test_cost_and_tool_choice(server, tmp_path):
    states = {"cache": ["fresh", "cold", "model_switch"]}
    out = run(tmp_path, f"{server.url}#tiny", states, measure=["cost", "tool_choice"])
    assert outcomes(out) == ["ok"] * 2 * TURNS
    assert outcomes(out, "choices") == ["exact", "wrong_tool", "exact", "wrong_tool"]
    assert all(row["cold_verified"] and row["prefill_clock"] == "server" for row in rows(out, cache="cold"))
    first, second, *_ = rows(out, cache="fresh")
    assert abs(second["shared_tokens"] - first["prompt_tokens"]) <= 1 and second["peak_bytes"]
    (entry,) = info(out)["models"]
    assert (entry["window_tokens"], entry["server"]["tokenizer"]) == (WINDOW_TOKENS, "server")
    assert "give --allow-unload" in prose(out) and loads(server) == 1


@pytest.mark.parametrize("obeys", [True, False], ids=["refusing", "cutting"])
def test_a_prompt_beyond_its_context_is_never_a_success(server, tmp_path, monkeypatch, obeys):
    if not obeys:
        # As a release that does not know the field.
        body = Ollama._body
        monkeypatch.setattr(Ollama, "_body", lambda *arguments: body(*arguments) | {"truncate": True})
    out = run(tmp_path, server.url, window=8192, result_chars=2400)
    assert outcomes(out) == ["ok", "ok", *["overflow" if obeys else "truncated"] * 2]
    assert [row["prefill_seconds"] for row in rows(out)[2:]] == [None, None]


def test_the_doctor_judges_by_time(server, tmp_path):
    assert len(doctor(tmp_path, server.url)) == 4
    assert "inferred from times" in prose(tmp_path / "run")


def test_an_unknown_model_is_refused(server, tmp_path):
    with pytest.raises(UserError, match=r"has no model 'huge'.*tiny:latest"):
        run(tmp_path, f"{server.url}#huge")


@pytest.mark.parametrize("ending", ["/api#tiny", "/api/chat#TINY", "/#tiny:latest"])
def test_the_ways_to_write_its_url(server, ending):
    found = connect(server.url.removesuffix("/v1") + ending, 60, pytest.fail)
    assert (found.kind, found.model_id, found.window_tokens) == ("Ollama", "tiny:latest", WINDOW_TOKENS)
    assert f"OLLAMA_CONTEXT_LENGTH={WINDOW_TOKENS}" in found.process.options


def test_it_unloads_when_asked_to(server, tmp_path):
    out = run(tmp_path, server.url, {"cache": ["model_switch"]}, {"allow_unload": True})
    assert [bool(row["load_seconds"]) for row in rows(out)] == [False, False, True, False]
    assert [bool(row["shared_tokens"]) for row in rows(out)] == [False, True, False, True]


def test_a_model_loaded_with_another_window_stays_loaded(server, tmp_path):
    load(server, num_ctx=3072)
    before = loads(server)
    out = run(tmp_path, server.url, max_requests=1)
    assert (info(out)["models"][0]["window_tokens"], loads(server)) == (3072, before)


def test_a_window_capped_at_the_models_own_is_kept(server, tmp_path):
    load(server, num_ctx=8192)
    assert "is now loaded again" in prose(run(tmp_path / "asked", server.url, max_requests=1))
    assert server.ask("/api/ps").json()["models"][0]["context_length"] == 8192
    server.ask("/api/create", {"model": "tiny", "from": "tiny", "parameters": {"num_ctx": 16384}})
    load(server)
    before = loads(server)
    out = run(tmp_path / "default", server.url, max_requests=1)
    assert (info(out)["models"][0]["window_tokens"], loads(server)) == (8192, before)
