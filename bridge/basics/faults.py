"""Faults that end a command. Each carries its exit status and a message that names the fix."""


class Fault(Exception):
    status = 1


class BadUsage(Fault):
    status = 2


class NeedsPerson(Fault):
    """Starting again would not help, so a service does not restart on this."""

    status = 3


class StillPending(Fault):
    status = 4
