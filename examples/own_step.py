"""Tries a step of your own: keep only the last lines of each failed command.

python examples/own_step.py [OUT]
"""

import sys
from dataclasses import replace
from pathlib import Path

from harness import Message, Request, run_scenario


def short_failures(request: Request) -> Request:
    def shortened(message: Message) -> Message:
        lines = message.text.splitlines()
        return replace(message, text="\n".join(lines[-4:])) if message.failed else message

    return replace(request, messages=tuple(map(shortened, request.messages)))


if __name__ == "__main__":
    scenario, out = Path(__file__).with_suffix(".toml"), sys.argv[1] if sys.argv[1:] else None
    print(run_scenario(scenario, out=out, steps={"short_failures": short_failures}))
