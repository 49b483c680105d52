"""Makes a conversation new to any server, without touching what the server has cached."""

import secrets
from dataclasses import replace
from functools import cache

from harness.sessions.model import Message, Preamble, Section


class Mark:
    """A random number at the start of a prompt, which no cached prefix can match.

    Templates put either the system text or the tools first, so it goes at the start of both. It is never
    seeded, since a server's cache outlives a run.
    """

    def __init__(self) -> None:
        # Digits come to the same number of tokens every time.
        self.text = f"{secrets.randbelow(10**10):010d}"
        self._preamble = cache(self._mark_preamble)
        self._message = cache(lambda message: replace(message, text=f"{self.text} {message.text}"))

    def put(self, preamble: Preamble, messages: tuple[Message, ...]) -> tuple[Preamble, tuple[Message, ...]]:
        if not preamble.system_text:
            # A system text of our own would displace the template's default one.
            messages = (*map(self._message, messages[:1]), *messages[1:])
        return self._preamble(preamble), messages

    def _mark_preamble(self, preamble: Preamble) -> Preamble:
        first = [replace(tool, description=f"{self.text} {tool.description}") for tool in preamble.tools[:1]]
        lead = [Section("mark", "padding", self.text)] if preamble.system_text else []
        return replace(preamble, sections=(*lead, *preamble.sections), tools=(*first, *preamble.tools[1:]))
