"""A claimed request as its handler gets it: reading its file, and saying why it has failed."""

import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bridge.clawchat.http import Outage, Refusal
from bridge.formats.receipt import Failure, Receipt
from bridge.formats.requests import REQUEST_LIMIT, NotJson, Request, Send, parse
from bridge.store.claims import Claim
from bridge.turns.turns import TurnRecord

# These are the server's errors that a receipt has a code for.
KNOWN = {
    19012: ("not_friend", "That user is not the agent's friend. list_friends shows who is."),
    21003: ("denied", "The owner has forbidden this. They can change the agent's permissions in the app."),
    21007: ("owner_turn_only", "The server allows this only at the owner's word."),
}


class Parsed(NamedTuple):
    """A valid request, and where it goes as far as the store can tell. A friend's chat may still have to be opened."""

    request: Request
    turn: TurnRecord | None
    chat_id: str | None
    user_id: str | None

    @property
    def asks_first(self) -> bool:
        return self.request.asks_first(self.chat_id)

    @property
    def send_at(self) -> float | None:
        """The time until which it stays in `outbox/`."""
        return self.request.at if isinstance(self.request, Send) else None

    @property
    def is_plain_send(self) -> bool:
        return isinstance(self.request, Send) and not (self.request.at or self.asks_first)


class Job:
    """What a handler gets beside its request: the claim, the destination and its place in the queue."""

    def __init__(self, claim: Claim, parsed: Parsed, start_next: Callable[[], None]) -> None:
        self.claim = claim
        self.request, self.turn, self.chat_id, self.user_id = parsed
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
    unknown = ("server_error", f"ClawChat refused it: {error}. Check the request.")
    return Failure(*KNOWN.get(error.code, unknown))


class Handler(NamedTuple):
    """The methods for one action. Each takes its class of request, and the job."""

    carry_out: Callable[[Any, Job], Awaitable[Receipt]]
    # This prepares the question for `ask_first`. It fails a request that could not be carried out anyway, and
    # returns the lines to show for those keys whose plain value would say too little.
    preview: Callable[[Any, Job], Awaitable[Mapping[str, str]]] | None = None
