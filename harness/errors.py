"""The one error that users see."""


class UserError(Exception):
    """Bad input or a missing prerequisite. The message is one line: the cause, then the remedy."""
