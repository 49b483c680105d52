from collections.abc import Callable

from harness.sessions.model import Request

UserStep = Callable[[Request], Request]
