"""Really runs planned requests and times them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.costs.cache import Script
from harness.costs.memory import Memory
from harness.costs.ops import Feed
from harness.experiment.host import DECODE_TOKENS, Host
from harness.experiment.plan import Step


@dataclass(frozen=True)
class Cost:
    """What one request took, measured or derived."""

    prefill_seconds: float
    token_seconds: float | None
    """To generate one token at this depth; None where there was no reply to time."""
    memory: Memory
    load_seconds: float | None = None
    load_page_cached: bool | None = None


def decode_seconds(step: Step, token_seconds: float | None) -> float | None:
    """To generate a reply as long as the recorded one."""
    return token_seconds * len(step.reply) if token_seconds and step.reply else None


def stretches(steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
    """The steps, cut wherever the cache starts empty. Each part can be replayed, or redone, alone."""
    starts = [index for index, step in enumerate(steps) if step.starts_empty]
    for start, end in zip(starts, [*starts[1:], len(steps)], strict=False):
        yield steps[start:end]


def replay(step: Step, host: Host) -> Cost | None:
    """None for a prompt that overflows the window."""
    host.run(step.setup)
    if step.script is None:
        return None
    load = host.load(step.load) if step.load else (None, None)
    return Cost(*serve(step.script, len(step.prompt.tokens), host), *load)


def serve(script: Script, prompt_tokens: int, host: Host) -> tuple[float, float | None, Memory]:
    host.worker.reset_peak()
    prefill_seconds = host.run(script.prefill)
    # A few tokens are timed as if generated. The rest go in as a batch, outside any clock or peak.
    timed, rest = script.reply[:DECODE_TOKENS], script.reply[DECODE_TOKENS:]
    token_seconds = host.token_seconds(timed) if len(timed) else None
    memory = host.worker.memory()
    host.run((Feed(rest, prompt_tokens + len(timed), logits=False), *script.after))
    return prefill_seconds, token_seconds, memory
