"""Reads a run folder's summary back as blocks, prose or one table."""

from harness.report.document import Table, to_text
from harness.report.model import split_by_model
from harness.report.summary import summarise
from harness.results.frames import read_run
from tests.results.synthetic import request


def summary(path):
    run = read_run(path)
    models = split_by_model(run)
    return summarise(run.info, models, [[] for _ in models])


def prose(path):
    return " ".join(to_text(summary(path)).split())


def table(path, title):
    (found,) = [
        block for block in summary(path) if isinstance(block, Table) and block.title.startswith(title)
    ]
    return found.keys | found.values


def timed(seconds, **fields):
    defaults = {"timing": "measured", "shared_tokens": 0, "reused_tokens": 0, "decode_seconds": 1.0}
    return request(prefill_seconds=seconds, **defaults | fields)
