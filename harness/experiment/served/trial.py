"""A few seconds of synthetic requests, to estimate how long a run on a server will take."""

from harness.context.filler import sized_filler
from harness.experiment.plan import Cell
from harness.experiment.served.conversation import Conversation
from harness.experiment.served.sender import Sender
from harness.prompts.tokens import Tokens
from harness.sessions.model import Message, Preamble

_TRIAL_SECONDS = 3.0
_GENERATED_TOKENS = 16


def planned_sizes(cell: Cell) -> list[tuple[int, int]]:
    """Each prompt's tokens, and how many of them the one before it leaves cached."""
    sizes, previous = [], Tokens()
    for step in cell.steps:
        if step.script:
            tokens = step.prompt.tokens
            sizes.append((len(tokens), 0 if step.starts_empty or step.load else tokens.shared_with(previous)))
            previous = tokens
    return sizes


def server_trial(sender: Sender, longest_tokens: int) -> tuple[dict[int, float], float]:
    """The wait for cold prompts, by their size in tokens, and the seconds that a generated token takes."""
    renderer, waits, size_tokens = sender.plan.renderer, dict[int, float](), 64
    most_tokens = min(longest_tokens, (sender.plan.model.window_tokens or sender.plan.window_tokens) // 2)
    while not waits or (sum(waits.values()) < _TRIAL_SECONDS and size_tokens <= most_tokens):
        text = sized_filler(size_tokens, renderer.text_tokens, size_tokens)
        prompt = renderer.prompt(Preamble((), ()), (Message("user", text),))
        waits[len(prompt.tokens)] = Conversation(sender).send(prompt).reply.first_token_seconds
        size_tokens *= 2
    reply = sender.send(
        renderer.prompt(Preamble((), ()), (Message("user", "Count to 50."),)), _GENERATED_TOKENS
    )
    later_tokens = max(1, (reply.reply_tokens or _GENERATED_TOKENS) - 1)
    return waits, (reply.total_seconds - reply.first_token_seconds) / later_tokens
