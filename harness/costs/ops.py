"""The primitive steps that a cache policy asks of an engine.

Policies only emit these and engines only execute them, so derived and measured rows cannot disagree on
reuse. An engine that cannot do a step as written raises; it never does something else instead.
"""

from dataclasses import dataclass

from harness.prompts.tokens import Tokens


@dataclass(frozen=True)
class Clear:
    """Empty the live sequence. Snapshots stay."""


@dataclass(frozen=True)
class Feed:
    """Append tokens to the live sequence, which must hold exactly `depth_tokens` already.

    Without `logits` this is a middle part of a prompt, and the last token's output is not computed.
    """

    tokens: Tokens
    depth_tokens: int
    logits: bool = True


@dataclass(frozen=True)
class Rewind:
    """Cut the live sequence back to its first `to_tokens`."""

    to_tokens: int


@dataclass(frozen=True)
class Save:
    """Snapshot the live sequence, which is `tokens` long.

    A `partial` snapshot holds only what cannot be rewound: recurrent and sliding-window state.
    """

    key: int
    tokens: int
    partial: bool


@dataclass(frozen=True)
class Restore:
    """Make a snapshot the live sequence, `tokens` long. The snapshot stays.

    A `partial` one needs a live sequence that still begins with the tokens it was saved from.
    """

    key: int
    tokens: int
    partial: bool


@dataclass(frozen=True)
class Drop:
    """Free a snapshot."""

    key: int


Op = Clear | Feed | Rewind | Save | Restore | Drop
