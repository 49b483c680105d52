"""What a server reused against what it could have, how long it kept us waiting, and what to change."""

from typing import Any

import pandas as pd

from harness.report.document import Block, Bullets, Paragraph, Table
from harness.report.durations import TimedRow, seconds_format, with_times
from harness.report.labels import counted
from harness.report.model import ModelResults
from harness.report.tables import condition_table, known, percent
from harness.results.rows import SERVER_FAILURES
from harness.units import format_seconds

CLIENT_TIMEOUTS_SECONDS = (60, 300, 600)
_QUESTIONS = {
    "identical": "An identical prompt",
    "appended": "An appended turn",
    "edited": "An edited history",
    "intervened": "A conversation after another one",
}
_CANNOT_REWIND = "A hybrid or sliding-window model cannot step back to an edit"
_OUR_CLOCK = "Where the server gave no prefill time, it is our time to the first token."
_APPEND_ONLY = "Have the agent edit its history rarely and all at once, or use a full-attention model."
# By server: for a prompt that only grows, for an edit, and for a second conversation.
_ADVICE = {
    "llama-server": (
        "Start it without --no-cache-prompt. A hybrid or sliding-window model also needs a recent build, "
        "with --ctx-checkpoints above 0.",
        f"{_CANNOT_REWIND}, only to a checkpoint. Lower --checkpoint-min-step (--checkpoint-every-n-tokens "
        "in older builds), or give a sliding-window model --swa-full.",
        "Raise --cache-ram until it holds both conversations; 0 turns that cache off.",
    ),
    "mlx_lm.server": (
        "Keep --prompt-cache-size above 0 and --prompt-cache-bytes above the size of one conversation. "
        "--kv-bits and --draft-model turn off the checkpoints that a hybrid model needs.",
        f"{_CANNOT_REWIND}, and this server then keeps only the system prompt. {_APPEND_ONLY}",
        "Raise --prompt-cache-size, and --prompt-cache-bytes if you set it.",
    ),
    "Ollama": (
        "Keep the model loaded with OLLAMA_KEEP_ALIVE, and see that no other client asks for it with other "
        "options. Upgrade if the model is hybrid or has a sliding window.",
        f"{_CANNOT_REWIND}. {_APPEND_ONLY}",
        # On 0.24.0 OLLAMA_NUM_PARALLEL=2 did not help, and with OLLAMA_MULTIUSER_CACHE the runner crashed.
        "Send titles and sub-agents to another model that fits in memory beside this one, or serve this one "
        "with llama-server, which keeps several conversations.",
    ),
    "LM Studio": (
        "Update the model's runtime, and if that fails try its other format, GGUF or MLX.",
        f"{_CANNOT_REWIND}. {_APPEND_ONLY}",
        "Allow the model two parallel predictions, or send titles and sub-agents to another model.",
    ),
    "oMLX": (
        "Turn its cache on with --paged-ssd-cache-dir. It reuses whole blocks only, which on a hybrid model "
        "are thousands of tokens, so the loss is a smaller share of a longer prompt.",
        "It reuses whole blocks only, so up to one block before the edit is read again.",
        "Turn its cache on with --paged-ssd-cache-dir, and raise --hot-cache-max-size.",
    ),
}
_GENERAL_ADVICE = (
    "Turn on the server's prefix caching.",
    f"{_CANNOT_REWIND}. {_APPEND_ONLY}",
    "Give the server room to cache two conversations, or send titles and sub-agents to another model.",
)


def server_blocks(model: ModelResults) -> list[Block]:
    if not (server := model.info.get("server")):
        return []
    estimated = "" if server.get("counts_agree") else " What it could reuse is an estimate."
    return [
        Paragraph(_about(server)),
        *_doctor_blocks(model.info.get("cache_reuse"), server["kind"], estimated),
        *_reuse_blocks(model, estimated),
    ]


def _about(server: dict[str, Any]) -> str:
    place = "this machine" if server["local"] else "another machine than the one named above"
    name = " ".join(filter(None, (server["kind"], server["version"])))
    counts = f"Our token counts use the tokenizer of {server['tokenizer_name']}"
    if server["tokenizer"] == "stand-in":
        counts += " as a stand-in, so they are estimates. Name the model's own with --tokenizer."
    elif server.get("counts_agree"):
        counts += ", and agreed with the server's on a sample."
    else:
        counts += ", but are estimates: the server did not confirm them on a sample."
    return f"Served by {name}, on {place}. {counts}"


def _doctor_blocks(doctor: dict[str, Any] | None, kind: str, estimated: str) -> list[Block]:
    if not doctor:
        return []
    probes = {probe["probe"]: probe for probe in doctor["probes"]}
    rows = probes.values()
    written = seconds_format(row["prefill_seconds"] for row in rows)
    values = {
        "could reuse": [f"{row['shared_tokens']:,}" for row in rows],
        "did reuse": [known(row["reused_tokens"]) or "not told" for row in rows],
        "prefill": [written(row["prefill_seconds"]) for row in rows],
    }
    title = (
        f"What the cache kept, in tokens. Cold, {doctor['cold_tokens']:,} tokens took "
        f"{format_seconds(doctor['cold_seconds'])}.{estimated}"
    )
    if doctor["prefill_clock"] == "client":
        title += f" {_OUR_CLOCK}"
    if any(row["evidence"] == "time" for row in rows):
        title += " The server gives no cached count, so the verdicts are inferred from times."
    keys = {"request": [_QUESTIONS[name] for name in probes], "verdict": [row["verdict"] for row in rows]}
    growing, edited, second = _ADVICE.get(kind, _GENERAL_ADVICE)
    remedies = {"identical": growing, "appended": growing, "edited": edited, "intervened": second}
    failed = [name for name, row in probes.items() if row["verdict"] != "reused"]
    # A server that reuses nothing has one fault, not four.
    if probes["appended"]["verdict"] == "read again":
        remedies = dict.fromkeys(remedies, growing)
    by_remedy: dict[str, list[str]] = {}
    for name in failed:
        by_remedy.setdefault(remedies[name], []).append(_QUESTIONS[name].lower())
    advice = [f"For {', '.join(cases)}: {remedy}" for remedy, cases in by_remedy.items()]
    return [
        Table(title, keys, values),
        Paragraph("What to change:" if advice else "Nothing needs to change."),
        Bullets(advice),
    ]


def _reuse_blocks(model: ModelResults, estimated: str) -> list[Block]:
    requests = model.run.requests
    done = requests[requests["first_token_seconds"].notna()]
    rows = {str(name): _reuse_row(group) for name, group in done.groupby("condition_id")}
    # The longest waits of all have no time, and must not pass for none.
    if late := requests[requests["outcome"] == "timeout"]["condition_id"].value_counts().to_dict():
        for name in map(str, requests["condition_id"].unique()):
            rows[name] = rows.get(name, {}) | {"timed out": known(late.get(name, 0))}
            rows[name] |= {"worst wait": "over --timeout"} if late.get(name) else {}
    title = "What the server could reuse and did reuse, and the waits for a first token, over all repeats."
    by_condition = with_times([rows.get(name, {}) for name in model.conditions])
    table = condition_table(title + estimated, [*model.conditions.values()], by_condition)
    return [*table, Bullets(_notes(requests, done, model.info["server"]["kind"]))]


def _waits(rows: pd.DataFrame) -> "pd.Series[float]":
    return rows["first_token_seconds"] + rows["load_seconds"].fillna(0)


def _reuse_row(rows: pd.DataFrame) -> TimedRow:
    prompt_tokens, shared_tokens = rows["prompt_tokens"].sum(), rows["shared_tokens"].sum()
    reused_tokens, waits = rows["reused_tokens"].sum(skipna=False), _waits(rows)
    row: TimedRow = {
        "requests": known(len(rows)),
        "could reuse": percent(shared_tokens / prompt_tokens),
        "did reuse": known(reused_tokens / prompt_tokens, percent) or "not told",
        "tokens read again": known(shared_tokens - reused_tokens),
        "worst wait": float(waits.max()),
    }
    return row | {f"over {limit} s": known((waits > limit).sum()) for limit in CLIENT_TIMEOUTS_SECONDS}


def _notes(requests: pd.DataFrame, done: pd.DataFrame, kind: str) -> list[str]:
    outcomes = requests["outcome"]
    unverified = int((done["cold_verified"].isna() & (done["shared_tokens"] == 0)).sum())
    notes = [
        len(done)
        and "The server did not write the recorded replies, so it reads each as new in the next request. "
        "In a live session they could be cached.",
        (done["kind"] == "summary").any()
        and "Nor did it write the summaries, so no time here or below includes their decoding.",
        (_waits(done) > CLIENT_TIMEOUTS_SECONDS[0]).any()
        and "An agent with a shorter time-out than such a wait gives up, unless keep-alives hold it.",
        (done["prefill_clock"] == "client").any() and _OUR_CLOCK,
        (done["prefill_clock"] == "server").any()
        and "These waits are by our clock. Those below are shorter, being the server's own prefill times.",
        unverified
        and f"{counted(unverified, 'cold request')} went unverified: the server gives no cached count.",
        done["peak_bytes"].notna().any()
        and "Memory is all that the server's processes held, sampled from outside.",
        (outcomes == "not_cold").any()
        and "Where a cold prompt came from the cache, it and the requests after it have no time.",
        (outcomes == "truncated").any()
        and "Truncated prompts have no time, since only part of them was read. Raise its context length.",
        kind == "Ollama"
        and (outcomes == "overflow").any()
        and "When an agent's prompt is beyond its context, Ollama cuts it without a word. "
        "Raise OLLAMA_CONTEXT_LENGTH, or the model's num_ctx.",
        outcomes.isin(SERVER_FAILURES).any()
        and "The server failed on some requests. The same command tries them again.",
    ]
    return [note for note in notes if isinstance(note, str)]
