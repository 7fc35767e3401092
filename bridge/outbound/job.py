"""A claimed request on its way to a receipt: reading its file, carrying it, and naming how it failed."""

import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bridge.clawchat.http import Outage, Refusal
from bridge.formats.parsing import REQUEST_LIMIT, NotJson, parse
from bridge.formats.receipt import Failure, Receipt
from bridge.formats.request import Request, Target
from bridge.formats.requests import Send
from bridge.store.claims import Claim
from bridge.turns.records import TurnRecord

# These are the server's errors that a receipt has a code for.
KNOWN = {
    19012: ("not_friend", "That user is not the agent's friend. list_friends shows who is."),
    21003: ("denied", "The owner has forbidden this. They can change the agent's permissions in the app."),
    21007: ("owner_turn_only", "The server allows this only at the owner's word."),
}


class Destination(NamedTuple):
    """Where a request goes, as far as the store can tell. A friend's chat may still have to be opened."""

    named: Target
    turn: TurnRecord | None = None
    chat_id: str | None = None
    user_id: str | None = None


class Parsed(NamedTuple):
    """A valid request, with its destination."""

    request: Request
    destination: Destination

    @property
    def asks_first(self) -> bool:
        return self.request.asks_first(self.destination.chat_id)

    @property
    def is_plain_send(self) -> bool:
        return isinstance(self.request, Send) and not (self.request.at or self.asks_first)


class Job:
    """What a handler gets beside its request: the claim, the destination and its place in the queue."""

    def __init__(self, claim: Claim, parsed: Parsed, start_next: Callable[[], None]) -> None:
        self.claim = claim
        self.request, self.destination = parsed
        self.turn = parsed.destination.turn
        self._start_next: Callable[[], None] | None = start_next

    def leave_queue(self) -> None:
        """Lets the requests behind this one go ahead. A handler calls it before a long wait for the owner."""
        if start_next := self._start_next:
            self._start_next = None
            start_next()


def read_request(path: Path | str) -> Request:
    """Reads and parses a request, without reading more of a huge file than it takes to refuse it."""
    try:
        # The flags are for an entry that became a link or a pipe after it was listed.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, REQUEST_LIMIT) + 1) or b""
    except OSError as error:
        raise NotJson("invalid_request", f"The file cannot be read: {error.strerror}.") from None
    return parse(content)


def as_failure(error: Failure | Outage | Refusal) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, Outage):
        return Failure("server_error", f"ClawChat did not answer: {error}. Try again later.")
    return Failure(
        *KNOWN.get(error.code, ("server_error", f"ClawChat refused it: {error}. Check the request."))
    )


Handler = Callable[[Any, Job], Awaitable[Receipt]]  # Each takes the class of request that it is listed under.

# Prepares the question for `ask_first`. It fails a request that could not be carried out anyway, and returns the
# lines to show for those keys whose plain value would say too little.
Preview = Callable[[Any, Job], Awaitable[Mapping[str, str]]]
