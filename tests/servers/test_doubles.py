"""LM Studio and oMLX, which were never run, and other OpenAI-compatible servers."""

import json

import pytest

from harness.engines.servers.server import same_model, short_name
from harness.experiment.dry_run import preview
from harness.experiment.inputs import Options
from harness.report.model import split_by_model
from harness.report.plots import timeline
from harness.results.frames import read_run
from tests.report.reading import prose
from tests.runs import command, info, rows
from tests.servers.doubles import CHAT, Double, LmStudio, Omlx, delta, serving
from tests.servers.running import TURNS, doctor, outcomes, run, scenario
from tests.tiny_models import TOOL_CHATML


def test_lm_studio(tmp_path):
    with serving(LmStudio()) as server:
        out = run(tmp_path, server.url, measure=["cost", "tool_choice"])
    (entry,) = info(out)["models"]
    assert (entry["name"], entry["window_tokens"]) == ("some/model on LM Studio", 4096)
    assert outcomes(out, "choices") == ["exact", "wrong_tool", "exact", "wrong_tool"]
    assert outcomes(out) == ["ok"] * TURNS
    assert "prefilled" not in timeline.draw(*split_by_model(read_run(out))).legend
    for row in rows(out):
        assert (row["reused_tokens"], row["peak_bytes"], row["cold_verified"]) == (None, None, None)
        assert row["prefill_seconds"] == row["first_token_seconds"] > 0
    for words in ("as a stand-in, so they are estimates", "not told", "1 cold request went unverified"):
        assert words in prose(out)


@pytest.mark.parametrize("cache", ["fresh", "cold"])
def test_truncation_is_caught_with_a_stand_in_tokenizer_and_no_known_window(tmp_path, cache):
    class Silent(LmStudio):
        window_tokens = 1300
        pages = Double.pages

    with serving(Silent()) as server:
        out = run(
            tmp_path, server.url, {"cache": [cache]}, result_chars=2400, measure=["cost", "tool_choice"]
        )
    assert outcomes(out) == ["ok", "ok", "truncated", "truncated"]
    assert outcomes(out, "choices")[2:] == ["truncated"] * 2
    assert rows(out)[-1]["prefill_seconds"] is None and "32,768 is assumed" in prose(out)


def test_a_prompt_is_not_sent_beyond_a_window_that_would_cut_it(tmp_path):
    with serving(LmStudio()) as server:
        out = run(tmp_path, server.url, window=32768, result_chars=9000)
    assert outcomes(out) == ["ok", "ok", "overflow", "overflow"]


def test_a_denser_tokenizer_is_not_taken_for_truncation(tmp_path, tiny_name):
    with serving(Double()) as server:
        out = run(tmp_path, server.url, options={"tokenizer": tiny_name("dense", "mlx")}, result_chars=3000)
    assert outcomes(out) == ["ok"] * TURNS
    assert rows(out)[-1]["our_prompt_tokens"] > 1.3 * rows(out)[-1]["prompt_tokens"]
    assert "did not confirm them" in prose(out)


def test_omlx(tmp_path):
    with serving(Omlx()) as server:
        out = run(
            tmp_path, server.url, {"cache": ["fresh", "cold", "restart"]}, window=32768, result_chars=7000
        )
    assert outcomes(out, cache="fresh") == ["ok", "ok", "ok", "overflow"]
    for row in rows(out, cache="fresh")[:3]:
        assert row["prefill_seconds"] == round((row["prompt_tokens"] - row["reused_tokens"]) / 100, 2)
        assert 0 <= row["shared_tokens"] - row["reused_tokens"] < 64 and row["prefill_clock"] == "server"
    assert [row["cold_verified"] for row in rows(out, cache="cold")[:3]] == [True] * 3
    assert {each.path for each in server.received} == {"/v1/models", CHAT}


def test_the_doctor_on_large_blocks(tmp_path):
    server = Omlx()
    server.block_tokens = 1024
    with serving(server):
        verdicts = doctor(tmp_path, server.url)
        assert verdicts["identical"] == "partly reused" and "whole blocks" in prose(tmp_path / "run")
        server.block_tokens = 16
        assert set(doctor(tmp_path, server.url).values()) == {"reused"}


@pytest.mark.parametrize(("share", "verdict"), [(1, "reused"), (0, "read again")])
def test_the_doctor_infers_from_the_servers_times(tmp_path, share, verdict):
    server = Omlx()
    server.usage = lambda n, cached: {"prompt_tokens": n, "prompt_eval_duration": 1 + n - share * cached}
    with serving(server):
        assert set(doctor(tmp_path, server.url).values()) == {verdict}


def test_a_cold_prompt_that_was_cached_has_no_time(tmp_path):
    server = Double()
    server.usage = lambda tokens, _: Double.usage(server, tokens, tokens - 1)
    with serving(server):
        out = run(tmp_path, server.url, {"cache": ["cold"]})
    assert outcomes(out) == ["not_cold"] * TURNS and not any(row["prefill_seconds"] for row in rows(out))


def call(arguments, name="read"):
    return delta(tool_calls=[{"index": 0, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    ("deltas", "outcome", "detail"),
    [
        (
            [delta(content='{"name": "read", "arguments": {"path": "a"}}'), delta("stop")],
            "malformed",
            "plain_text",
        ),
        ([delta("tool_calls")], "malformed", None),
        ([call('{"path": '), delta("tool_calls")], "malformed", None),
        ([call('{"path": '), delta("length")], "cut_off", None),
        ([call("{}"), delta("tool_calls")], "bad_arguments", None),
        ([call("{}", "other"), delta("tool_calls")], "unknown_tool", None),
        ([delta(reasoning="Hmm. " * 400), call('{"path": "a"}'), delta("stop")], "exact", None),
        ([delta(content="Well. " * 400), call('{"path": "a"}'), delta("stop")], "no_call", "prose_limit"),
        ([delta("length", content="Well. " * 400)], "no_call", "prose_limit"),
        ([delta(content="[THINK]" + "Hmm. " * 400), call('{"path": "a"}'), delta("stop")], "exact", None),
        ([delta(content="Maybe <tool_call>read. No.</think>Done."), delta("stop")], "no_call", None),
    ],
)
def test_what_a_reply_counts_as(tmp_path, deltas, outcome, detail):
    server = Double()
    server.deltas = deltas
    with serving(server):
        (row,) = rows(run(tmp_path, server.url, measure=["tool_choice"], max_requests=1), "choices")
    assert (row["outcome"], row["detail"]) == (outcome, detail)


def test_thoughts_that_the_prompt_opened_are_not_prose(tmp_path):
    template = tmp_path / "thinking.jinja"
    template.write_text(TOOL_CHATML + "{% if add_generation_prompt %}<think>{% endif %}")
    server = Double()
    server.deltas = [
        delta(content="Hmm. " * 400),
        delta(content="</think>"),
        call('{"path": "a"}'),
        delta("stop"),
    ]
    with serving(server):
        out = run(
            tmp_path, server.url, None, {"chat_template": template}, measure=["tool_choice"], max_requests=1
        )
    assert outcomes(out, "choices") == ["exact"]


@pytest.mark.parametrize(("window", "outcome"), [(1024, "overflow"), (8192, "cut_off")])
def test_a_reply_that_ends_early_overflows_only_for_want_of_room(tmp_path, window, outcome):
    server = Double()
    server.deltas = [delta("length", reasoning="Hmm.")]
    server.usage = lambda tokens, _: {"prompt_tokens": tokens, "completion_tokens": 100}
    with serving(server):
        out = run(tmp_path, server.url, measure=["tool_choice"], max_requests=1, window=window)
    assert outcomes(out, "choices") == [outcome]


def test_cells_with_tools_are_not_measured_on_a_server_that_drops_them(tmp_path):
    server = Double()
    server.render = lambda body: json.dumps(body["messages"])
    with serving(server):
        out = run(tmp_path, server.url, measure=["cost", "tool_choice"])
    assert outcomes(out, "cells") == ["unsupported"] and not rows(out) and not rows(out, "choices")


def test_a_server_without_counts_is_named_as_such(tmp_path):
    server = Double()
    server.usage = lambda *_: {}
    with serving(server):
        assert "cannot see it cut a prompt" in prose(run(tmp_path, server.url, max_requests=1))
        doctor(tmp_path / "doctor", server.url)
    for words in ("could reuse is an estimate", "our time to the first token"):
        assert words in prose(tmp_path / "doctor" / "run")


def test_long_waits_are_counted(tmp_path):
    with serving(Double()) as server:
        out = run(tmp_path, server.url)
    slow = [row | {"first_token_seconds": s} for row, s in zip(rows(out), (660, 301, 61, 1), strict=True)]
    (out / "requests.jsonl").write_text("".join(json.dumps(row) + "\n" for row in slow))
    assert "11.0 min 3 2 1" in prose(out)
    slow[0] |= dict.fromkeys(("first_token_seconds", "prefill_seconds", "timing")) | {"outcome": "timeout"}
    (out / "requests.jsonl").write_text("".join(json.dumps(row) + "\n" for row in slow))
    assert "over --timeout 2 1 0 1" in prose(out)


def test_a_compaction_is_said_to_lack_its_decoding(tmp_path):
    with serving(Double()) as server:
        out = run(tmp_path, server.url, window=1200, reserve_tokens=400, keep_recent_tokens=100)
    assert "summary" in {row["kind"] for row in rows(out)} and "includes their decoding" in prose(out)


def test_a_dry_run_counts_recall(tmp_path):
    with serving(Double()) as server:
        (seen,) = preview(scenario(tmp_path, server.url, measure=["recall"], recall_probes=2), Options())
    assert seen.expected_seconds > 0


def test_a_dry_run_sends_no_session(tmp_path):
    with serving(Double()) as server:
        (seen,) = preview(scenario(tmp_path, server.url, {"cache": ["fresh", "disk"]}), Options())
        done = command("run", "cache-doctor", "--model", server.url, "--dry-run")
    assert 0 < seen.expected_seconds <= seen.uncached_seconds
    assert [cell.row.outcome for cell in seen.cells] == ["ok", "unsupported"]
    assert "Expected duration" in done.stdout, done.stderr
    assert not any(b"zqprivate" in each.body for each in server.received)


@pytest.mark.parametrize(
    ("listed", "published"),
    [
        ("hf.co/ann/model-GGUF:Q4_0", "ann/model-GGUF:Q4_0"),
        ("client/model.gguf", "model.gguf"),
        ("a/b", "a/b"),
    ],
)
def test_a_models_name_keeps_its_owner_and_loses_its_folder(listed, published):
    assert short_name(listed) == published and same_model(published, listed)
    assert not same_model("hf.co/bob/model-GGUF:Q4_0", listed)


def test_counting_for_a_server_names_the_template_that_counted(tmp_path):
    with serving(Double()) as server:
        assert info(run(tmp_path, server.url, measure=["tokens"]))["models"][0]["template"] != "server"
