"""Reads a run folder's summary back as blocks, prose or one table."""

from harness.report import read_models
from harness.report.comparison import compare
from harness.report.document import Table, to_text
from harness.report.reproduce import reproduction
from harness.report.summary import RunPart, summarise
from harness.results.frames import read_info
from tests.results.synthetic import request


def summary(path):
    (models,) = read_models([path])
    info = read_info(path)
    part = RunPart(info, models, [[] for _ in models], reproduction(info, "scenario.toml"))
    comparison = compare([models])
    return summarise([part], comparison, [[] for _ in comparison.groups])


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
