"""Which chat a request is for."""

import contextlib
import itertools
import os
from dataclasses import dataclass

from bridge.basics.running import Backoff
from bridge.basics.untrusted import id_in, unwrapped
from bridge.clawchat.http import Call, Outage, route
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.formats.receipt import invalid
from bridge.formats.requests import Request
from bridge.outbound.job import Job, Parsed
from bridge.outbound.queues import Queues
from bridge.rules import trust
from bridge.rules.values import Chat
from bridge.store.chats import Chats
from bridge.store.disk import Disk
from bridge.store.projects import Projects
from bridge.turns.turns import Turns

IDENTIFY_TRIES = 23  # With pauses that double up to 15 s, that is 5 minutes.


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
