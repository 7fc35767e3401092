"""Defines the faults that end a command. Each has an exit status and a message that names the fix."""


class Fault(Exception):
    """A command failed for an expected reason, so the user sees its message and no traceback."""

    status = 1


class BadUsage(Fault):
    """The command was given an argument or a setting that it cannot use."""

    status = 2


class NeedsPerson(Fault):
    """The bridge cannot go on until a person acts.

    A service does not restart after this, because starting again would not help.
    """

    status = 3


class StillPending(Fault):
    """The command stopped waiting before there was a result."""

    status = 4
