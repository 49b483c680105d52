"""Drives a real worker with a cache policy, as a run does."""

import numpy as np

from harness.costs.cache import Turns
from harness.costs.ops import Clear, Feed
from harness.prompts.tokens import Tokens


def words(seed, count):
    return Tokens.of(np.random.default_rng(seed).integers(5, 200, count))


def serve(worker, cache, prompt, reply, turns=None):
    """The script and the next-token logits."""
    script = cache.serve(prompt, reply, turns or Turns())
    worker.run(script.prefill)
    logits = worker.logits()
    worker.run([Feed(script.reply, len(prompt)), *script.after])
    assert worker.depth_tokens() == len(cache.live)
    return script, logits


def cold_logits(worker, prompt):
    worker.run([Clear(), Feed(prompt, 0)])
    return worker.logits()


def distance(logits, expected):
    """The largest difference, in standard deviations of the logits."""
    return float(np.abs(logits - expected).max() / expected.std())


def random_requests(seed, count, scale_tokens):
    """Appends, repeats and edits over three conversations, two of which have the same system block."""
    rng = np.random.default_rng(seed)
    systems = [words(rng, scale_tokens)] * 2 + [words(rng, scale_tokens)]
    prompts, replies, starts = list(systems), [Tokens()] * 3, [(scale_tokens,)] * 3
    which = 0
    for _ in range(count):
        which = rng.integers(3) if rng.random() < 0.3 else which
        prompt, user = prompts[which], bool(rng.random() < 0.5)
        action = rng.choice(["append", "append", "append", "repeat", "nudge", "edit"])
        if action == "append":
            prompt += replies[which]
        elif action != "repeat":
            prompt = prompt[: -int(rng.integers(1, 9 if action == "nudge" else len(prompt) // 2 + 2))]
        starts[which] = tuple(start for start in starts[which] if start < len(prompt))
        if action != "repeat":
            starts[which] += (len(prompt),) if user else ()
            prompt += words(rng, rng.integers(1, 2 * scale_tokens))
        prompts[which], replies[which] = prompt, words(rng, rng.integers(0, 12))
        yield prompt, replies[which], Turns(starts[which], user)
