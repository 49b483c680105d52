import pytest

from tests.report.reading import prose
from tests.runs import info, rows
from tests.servers import real
from tests.servers.running import check_reuse, doctor, outcomes, run, saved_text


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = real.tiny_model("dense", "mlx", tmp_path_factory.mktemp("model"))
    with real.mlx_server(model, tmp_path_factory.mktemp("home")) as server:
        yield server


def test_cache_states(server, tmp_path):
    # Sent on, this name would make the server look for a download, and fail.
    out = run(
        tmp_path, f"{server.url}#nobody/no-such-model", {"cache": ["fresh", "cold", "warm"]}, result_chars=150
    )
    check_reuse(out)
    assert {row["prefill_clock"] for row in rows(out)} == {"client"}
    (entry,) = info(out)["models"]
    assert (entry["name"], entry["window_tokens"]) == ("tiny-dense-mlx on mlx_lm.server", 8192)
    assert "whatever name follows" in prose(out) and str(tmp_path.parent) not in saved_text(out)


def test_tool_choice_and_recall_through_its_parser(server, tmp_path):
    out = run(tmp_path, server.url, measure=["tool_choice", "recall"], recall_probes=2, result_chars=150)
    assert outcomes(out, "choices") == ["exact", "wrong_tool", "exact", "wrong_tool"]
    assert outcomes(out, "recalls") == ["fetched_again"] * 2


def test_the_doctor(server, tmp_path):
    assert set(doctor(tmp_path, server.url, window_tokens=2048).values()) == {"reused"}
    assert server.ask("/health").json() == {"status": "ok"}


def test_a_prompt_without_its_mark_is_not_taken_for_a_cut_one(server, tmp_path):
    out = run(tmp_path, server.url, measure=["cost", "tool_choice"], max_requests=1)
    assert outcomes(out, "choices") == ["exact"]
