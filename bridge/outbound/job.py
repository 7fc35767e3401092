"""A claimed request on its way to a receipt: reading its file, finding its chat, queueing there, and failing."""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bridge.basics.running import Backoff, Changes
from bridge.basics.untrusted import id_in, unwrapped
from bridge.clawchat.http import Call, Outage, Refusal, route
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.settings import LiveSettings
from bridge.directory import Directory
from bridge.formats.receipt import Failure, Receipt, invalid
from bridge.formats.requests import REQUEST_LIMIT, NotJson, Request, Send, parse
from bridge.rules import trust
from bridge.rules.values import Chat
from bridge.store.chats import Chats, Projects
from bridge.store.claims import Claim
from bridge.store.disk import Disk
from bridge.turns.turns import TurnRecord, Turns

# These are the server's errors that a receipt has a code for.
KNOWN = {
    19012: ("not_friend", "That user is not the agent's friend. list_friends shows who is."),
    21003: ("denied", "The owner has forbidden this. They can change the agent's permissions in the app."),
    21007: ("owner_turn_only", "The server allows this only at the owner's word."),
}
IDENTIFY_TRIES = 23  # With pauses that double up to 15 s, that is 5 minutes.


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


class Reply(NamedTuple):
    """A request that speaks in a watched chat, or passes on one of its turns."""

    speech: str | None  # None for a silence marker
    turn_id: str | None
    from_run: bool  # whether that chat's own run wrote it
    is_models_message: bool  # whether it has words that a model sent with a typed tool


class Queues:
    """Holds one queue for each chat, so that no chat waits for another.

    A claim stays at the head of its queue while it is being carried out.
    """

    def __init__(self) -> None:
        self._queues: dict[str, deque[Claim]] = {}
        self._changes = Changes()
        self._replies: dict[str, dict[str, Reply]] = {}  # by watched chat, and then by claim

    def name_among(self, *names: str | None) -> str:
        """Returns the one of a chat's names that has a queue, or else the first.

        A direct chat goes by its own id and by its peer's. We may learn that they are one while it is busy.
        """
        known = [name for name in names if name]
        return next((name for name in known if name in self._queues), known[0])

    def append(self, name: str, claim: Claim) -> bool:
        """Adds a claim, and returns whether that started a new queue."""
        is_new = name not in self._queues
        self._queues.setdefault(name, deque()).append(claim)
        return is_new

    def advance(self, name: str) -> Claim | None:
        """Takes the head off a queue, and returns the claim that is next."""
        (queue := self._queues[name]).popleft()
        if not queue:
            del self._queues[name]
        self._changes.announce()
        return queue[0] if queue else None

    async def drain(self, chat: Chat, seconds: float | None = None, *, before: str | None = None) -> None:
        """Waits until the chat has no requests left, or none that were claimed before the claim with that id."""

        def is_drained() -> bool:
            queues = filter(None, map(self._queues.get, filter(None, (chat.id, chat.peer_id))))
            return all(before is not None and queue[0].id >= before for queue in queues)

        await self._changes.until(is_drained, seconds)

    # A run watches its chat, so that its answer is not sent a second time.

    @contextmanager
    def watching(self, chat_id: str) -> Iterator[None]:
        self._replies[chat_id] = {}
        try:
            yield
        finally:
            del self._replies[chat_id]

    def replies(self, chat_id: str) -> list[Reply]:
        """Returns what has gone to the chat since the watch began, or is on its way."""
        return list(self._replies.get(chat_id, {}).values())

    def note_reply(self, claim: Claim, request: Request, chat_id: str | None) -> None:
        if chat_id in self._replies and request.is_reply:
            is_models_message = request.by_model and isinstance(request, Send) and bool(request.speech)
            reply = Reply(request.speech, request.target.turn, request.run_in == chat_id, is_models_message)
            self._replies[chat_id][claim.id] = reply

    def forget_reply(self, claim: Claim) -> None:
        for replies in self._replies.values():
            replies.pop(claim.id, None)


@dataclass(kw_only=True, repr=False, eq=False)
class Destinations:
    """Resolves a destination from the store when a request is claimed, and asks the server for the rest."""

    settings: LiveSettings
    turns: Turns
    directory: Directory
    queues: Queues
    rest: Rest
    disk: Disk
    projects: Projects
    chats: Chats

    def resolve(self, request: Request) -> Parsed:
        """Looks the keys up in the store, and fails the request if they disagree."""
        turn_id, chat_id, user_id = request.target
        turn = self.turns.get(turn_id) if turn_id else None
        if turn_id and not turn:
            raise invalid(f'There is no turn {turn_id}. Give the "id" from a turn file, or use "chat_id".')
        if chat_id == "owner":
            chat_id = self.directory.owner_chat
        if turn and chat_id and chat_id != turn.chat_id:
            raise invalid('"turn" and "chat_id" name different chats. Keep one of them.')
        if turn:
            chat_id = turn.chat_id
        elif user_id and not chat_id:
            chat_id = self.chats.direct_with(user_id)
        chat = self.chats.get(chat_id) if chat_id else None
        if user_id and chat and (chat.is_group or chat.peer_id not in (None, user_id)):
            raise invalid('"user_id" names a different chat than "turn" or "chat_id". Keep one of them.')
        return Parsed(request, turn, chat_id, user_id or (chat.peer_id if chat else None))

    async def chat_id(self, job: Job) -> str:
        """Returns the chat's id. A friend's chat is opened each time, since it goes if the friendship lapses."""
        named = job.request.target
        known = job.chat_id
        names_chat = bool(named.turn or named.chat_id)
        chat = self.chats.get(known) if known and names_chat else None
        if known and (not named.user_id or (chat and chat.peer_id == named.user_id)):
            return known
        assert named.user_id  # A request with no destination at all does not parse.
        if named.user_id == self.directory.owner and not names_chat:
            return self.directory.owner_chat
        opened = await self.open_direct(named.user_id)
        if names_chat and opened != known:
            raise invalid('"user_id" and "chat_id" name different chats. Keep one of them.')
        return opened

    async def open_direct(self, user_id: str) -> str:
        call = Call("POST", route("conversations", "direct"), {"peer_id": user_id})
        opened = unwrapped(await with_retries(self.rest.call, call), "conversation")
        chat_id = id_in(opened, "id")
        if not chat_id:
            raise Outage("the server did not say which chat it opened")
        await self.disk.commit(self.chats.put, Chat(chat_id, False, user_id))
        return chat_id

    async def chat_to_speak_in(self, job: Job) -> Chat:
        """Returns the job's chat, once any earlier request that named that chat in another way has gone."""
        chat = await self.identify(await self.chat_id(job))
        await self.queues.drain(chat, before=job.claim.id)
        is_work_room = chat.is_group and self._is_for_work_room(job, chat)
        return chat._replace(is_work_room=True) if is_work_room else chat

    def _is_for_work_room(self, job: Job, chat: Chat) -> bool:
        """Returns whether the group is a work room, or the request was written for the one that it was."""
        room = self.projects.room(chat.id)
        request = job.request
        if room.project or not room.wall:
            return bool(room.project)
        has_tools = bool(request.project) if request.run_in == chat.id else None
        if job.turn and job.turn.project:
            has_tools = True
        written_at = 0.0
        with contextlib.suppress(OSError):
            written_at = os.path.getmtime(job.claim.path)
        return trust.is_for_owner_alone(has_tools, written_at=written_at, closed_at=room.closed_at)

    async def identify(self, chat_id: str) -> Chat:
        """Returns a chat. If we have never seen it, it finds out whether it is a group, since groups may be off."""
        if known := self.chats.get(chat_id):
            return known
        room = self.directory.room(chat_id)

        async def attempt() -> Chat:
            if chat := self.chats.get(chat_id):
                return chat
            with contextlib.suppress(Outage):
                await room.require()
                if chat := self.chats.get(chat_id):
                    return chat
                room.outdate()
                return Chat(chat_id, is_group=False)  # We are not in it, as the server will say itself.
            if self.settings.now.groups:
                return Chat(chat_id, is_group=True)  # This is the stricter guess, as mute and pacing apply.
            raise Outage("could not learn whether this chat is a group", maybe_done=False)

        return await with_retries(attempt, pauses=itertools.islice(Backoff(1, 15), IDENTIFY_TRIES))
