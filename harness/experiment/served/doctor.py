"""Four probes of a server's cache, on a synthetic conversation."""

from dataclasses import replace
from typing import Any

from harness.context.filler import sized_filler
from harness.errors import UserError
from harness.experiment.progress import Progress
from harness.experiment.served.conversation import Conversation, Sent
from harness.experiment.served.sender import SAMPLE_TOOL, NoAnswer, Sender
from harness.sessions.model import Message, Preamble, Section

# Long enough for servers that cache in blocks of thousands of tokens, and short enough for two in a window.
_MOST_TOKENS, _WINDOW_SHARE, _LEAST_WINDOW_TOKENS = 6000, 0.35, 2048
_PARTS, _PREAMBLE_PARTS = 9, 3
REUSABLE_SHARES = (0, 1, 0.97, 0, 0.97, 0.7)
"""Roughly, of each request in turn."""
# The shares of the reusable tokens from which a probe counts as reused, and as partly reused. Times blur
# them, since a request has fixed costs and later tokens cost more.
_BOUNDS = {"count": (0.9, 0.1), "time": (0.6, 0.3)}


def probe_tokens(window_tokens: int) -> int:
    return min(_MOST_TOKENS, int(window_tokens * _WINDOW_SHARE))


def probe_cache(sender: Sender, progress: Progress) -> dict[str, Any]:
    name = sender.plan.model.name
    window_tokens = min(filter(None, (sender.plan.window_tokens, sender.plan.model.window_tokens)))
    if window_tokens < _LEAST_WINDOW_TOKENS:
        raise UserError(
            f"The window of {name} is too small to probe. Raise it to {_LEAST_WINDOW_TOKENS:,} tokens."
        )
    try:
        with progress.phase(f"Probing the cache of {name}", len(REUSABLE_SHARES)):
            cold, probes = _send_probes(sender, probe_tokens(window_tokens) // _PARTS, progress)
    except NoAnswer as failure:
        raise UserError(
            f"A probe of {name} ended in {failure.outcome}. Check the server, and run again."
        ) from None
    if any(sent.cold_verified is False for sent in cold):
        raise UserError(
            f"{name} claims to have cached a prompt that it never saw, so we cannot judge its cache."
        )
    # The quicker of the two, so that a slow moment is not taken for reuse.
    fastest = min(cold, key=lambda sent: sent.seconds / sent.prompt_tokens)
    return {
        "cold_tokens": fastest.prompt_tokens,
        "cold_seconds": fastest.seconds,
        "prefill_clock": fastest.clock,
        "probes": [{"probe": probe} | _judged(sent, fastest) for probe, sent in probes.items()],
    }


def _send_probes(sender: Sender, part_tokens: int, progress: Progress) -> tuple[list[Sent], dict[str, Sent]]:
    renderer, ours = sender.plan.renderer, Conversation(sender)

    def text(parts: float, seed: object) -> str:
        return sized_filler(int(parts * part_tokens), renderer.text_tokens, seed)

    def send(messages: list[Message], conversation: Conversation = ours) -> Sent:
        sent = conversation.send(renderer.prompt(preamble, tuple(messages)))
        progress.advance(1)
        return sent

    def next_turn(sent: Sent, seed: str) -> list[Message]:
        """With the server's own reply, as an agent would send it back."""
        reply = Message(
            "assistant", sent.reply.text if sent.reply.text.strip() else "OK", sent.reply.reasoning
        )
        return [reply, Message("user", text(0.25, seed))]

    system = Section("system", "system_prompt", text(_PREAMBLE_PARTS, "system"))
    preamble = Preamble((system,), (SAMPLE_TOOL,) if sender.takes_tools else ())
    turns = [
        (Message("assistant", "Go on."), Message("user", text(1, n))) for n in range(_PREAMBLE_PARTS, _PARTS)
    ]
    opening = [message for turn in turns for message in turn][1:]

    cold, probes = [send(opening)], {"identical": send(opening)}
    history = opening + next_turn(probes["identical"], "appended")
    probes["appended"] = send(history)
    cold.append(send(opening, Conversation(sender)))
    history += next_turn(probes["appended"], "resumed")
    resumed = send(history)
    # An older message shrinks, as when an agent clears a tool result.
    at = len(opening) - 3
    history[at] = replace(history[at], text="(Cleared.)")
    return cold, probes | {"edited": send(history), "intervened": resumed}


def _judged(sent: Sent, cold: Sent) -> dict[str, Any]:
    evidence, reused_tokens = "count", float(sent.reply.cached_tokens or 0)
    if sent.reply.cached_tokens is None:
        evidence, reused_tokens = (
            "time",
            sent.prompt_tokens - cold.prompt_tokens * sent.seconds / cold.seconds,
        )
    share, (whole, part) = reused_tokens / max(1, sent.shared_tokens), _BOUNDS[evidence]
    return {
        "verdict": "reused" if share >= whole else "partly reused" if share >= part else "read again",
        "evidence": evidence,
        "prompt_tokens": sent.prompt_tokens,
        "shared_tokens": sent.shared_tokens,
        "reused_tokens": sent.reply.cached_tokens,
        "prefill_seconds": sent.seconds,
    }
