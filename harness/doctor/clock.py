"""Whether the worker's clock waits for the device.

Reading the logits waits for the device by a route of its own, so work that is left when the clock stops
shows as a slow read. Both times come from the same feed, so the machine's speed cancels out.
"""

from statistics import median

import numpy as np

from harness.costs.ops import Clear, Feed
from harness.doctor.check import Check
from harness.engines.worker import Worker
from harness.models.shape import Engine
from harness.prompts.tokens import Tokens

# No more than one step of either engine, since each step waits for the one before.
FEED_TOKENS = (8, 32, 128, 512)
ENOUGH_SECONDS = 0.02
ROUNDS = 7
MOST_LATE_SHARE = 0.1

_ON_CPU = {
    "llama": "On a CPU, llama.cpp would pass without its wait too",
    "mlx": "This tests the wait on a CPU, not on a GPU",
}


def check_clock(worker: Worker, engine: Engine, on_gpu: bool) -> Check:
    # These also compile the kernels for the size that is chosen.
    for size_tokens in FEED_TOKENS:
        ops = (Clear(), Feed(Tokens.of(np.arange(size_tokens) % 256), 0))
        if min(sum(worker.run_and_collect(ops)) for _ in range(2)) >= ENOUGH_SECONDS:
            break
    rounds = [worker.run_and_collect(ops) for _ in range(ROUNDS)]
    # Another program can hold up a read, but a missing wait shows in most rounds.
    late_share = median(late / (timed + late) for timed, late in rounds)
    found = (
        f"{late_share:.1%} of a prefill ({size_tokens} tokens, {1000 * median(map(sum, rounds)):.1f} ms) "
        "came after the clock stopped"
    )
    if late_share > MOST_LATE_SHARE:
        remedy = "Times from this engine would be too short. Do not use them, and report this as a bug."
        return Check("clock", "problem", found, remedy)
    return Check("clock", "ok", found) if on_gpu else Check("clock", "note", f"{found}. {_ON_CPU[engine]}")
