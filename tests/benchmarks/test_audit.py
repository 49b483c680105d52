"""`audit` on a small session, on a long one beside rendering each request, and on a large folder."""

import json
import os
import random
import statistics
import time

import pytest

from harness.audit.counting import Counting
from harness.audit.findings import Options
from harness.audit.run import run_audit
from harness.sessions.reading import read_sessions
from harness.shipped import DATA
from tests.benchmarks.commands import cost_of

FOLDER_MB = float(os.environ.get("PREAMBLE_BENCH_AUDIT_MB", "500"))
_SESSION_MB = 1


@pytest.mark.parametrize("name", ["fix-bug", "account-a"])
def test_audit_small(benchmark, name):
    runs = []
    path = DATA / "sessions" / f"{name}.jsonl"
    benchmark.pedantic(lambda: runs.append(cost_of("audit", path)), rounds=5, warmup_rounds=1)
    medians = map(statistics.median, zip(*runs[1:], strict=True))
    benchmark.extra_info |= dict(zip(("seconds", "cpu_seconds", "peak_mib"), medians, strict=True))


def test_audit_long(benchmark, samples):
    path = samples / "pi" / "v1-before-compaction.jsonl"
    audit = benchmark.pedantic(run_audit, (Options([path]), print), rounds=3)
    renderer = Counting(None, None).renderer(thinks=True)
    (session,) = read_sessions([path])
    started = time.perf_counter()
    sizes = [renderer.text_tokens(renderer.template.render(r.preamble, r.messages)) for r in session.requests]
    peer_seconds = time.perf_counter() - started
    # The audit adds the estimated part of the preamble, which this session did not record, to each.
    assert len(set(audit.sessions[0].prompt_tokens - sizes)) == 1
    benchmark.extra_info |= {
        "prompts": len(sizes),
        "our_seconds": benchmark.stats.stats.median,
        "peer_seconds": peer_seconds,
        "times_faster": peer_seconds / benchmark.stats.stats.median,
    }


def write_session(path, number, size_mb=_SESSION_MB):
    """A synthetic pi session that shares no id, result or preamble with any other."""
    shuffler = random.Random(number)
    words = (DATA / "filler.txt").read_text().split()
    header, system = map(json.loads, (DATA / "sessions" / "fix-bug.jsonl").read_text().splitlines()[:2])
    system["message"]["sections"]["cwd"] = f"<cwd>\n/home/dev/project{number}\n</cwd>"

    def text(count):
        return [{"type": "text", "text": " ".join(shuffler.choices(words, k=count))}]

    messages, size_bytes = [system["message"], {"role": "user", "content": text(40)}], 0
    while size_bytes < size_mb * 10**6:
        key = f"call{number}-{len(messages)}"
        call = {"type": "toolCall", "id": key, "name": "bash", "arguments": {"command": f"cat {key}.txt"}}
        messages += [
            {"role": "assistant", "content": [*text(30), call]},
            {"role": "toolResult", "toolCallId": key, "content": text(shuffler.randrange(20, 1500))},
        ]
        size_bytes += len(json.dumps(messages[-2:]))
    messages.append({"role": "assistant", "content": text(30)})
    entries = [header | {"id": f"session{number}"}]
    for index, message in enumerate(messages):
        parent = entries[-1]["id"] if index else None
        entries.append({"type": "message", "id": f"{number}-{index}", "parentId": parent, "message": message})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def test_audit_folder(benchmark, tmp_path):
    count = max(10, round(FOLDER_MB / _SESSION_MB))
    tenth = tmp_path / "tenth"
    for number in range(count):
        write_session((tenth if number < count // 10 else tmp_path) / f"{number}.jsonl", number)
    figures = {"one": cost_of("audit", tenth / "0.jsonl"), "tenth": cost_of("audit", tenth)}
    figures["all"] = benchmark.pedantic(cost_of, ("audit", tmp_path), rounds=1)
    for name, files in (
        ("one", [tenth / "0.jsonl"]),
        ("tenth", tenth.iterdir()),
        ("all", tmp_path.rglob("*.jsonl")),
    ):
        size_mb = sum(file.stat().st_size for file in files) / 10**6
        seconds, cpu_seconds, peak_mib = figures[name]
        benchmark.extra_info |= {
            f"{name}_mb": size_mb,
            f"{name}_seconds": seconds,
            f"{name}_cpu_seconds_per_mb": cpu_seconds / size_mb,
            f"{name}_peak_mib": peak_mib,
        }
    for file in tmp_path.rglob("*.jsonl"):
        file.unlink()
