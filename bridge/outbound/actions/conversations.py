"""The actions that list, open, create and leave conversations, and that search their stored messages."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bridge.basics.running import in_own_thread
from bridge.basics.untrusted import id_in, text_in, unwrapped
from bridge.clawchat import lookups
from bridge.clawchat.http import Call, Outage, Refusal, route
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.directory import Directory
from bridge.formats import requests
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.requests import Request, SearchHistory
from bridge.formats.turn import Line
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.delivery import CLOSED, Delivery
from bridge.outbound.job import Destinations, Job
from bridge.rules.batch import LEAST_KEPT, TURN_CHARACTERS, cut, share_out
from bridge.rules.values import Message, Reason, Stored
from bridge.store.chats import Chats
from bridge.store.claims import CallNote
from bridge.store.history import History, Search, numbers_of_matches

NOTHING_TO_LEAVE = "The agent is not in that group, so there is nothing to leave."

AsLines = Callable[[Sequence[Stored], Mapping[str, Message]], list[Line]]


@dataclass(kw_only=True, repr=False, eq=False)
class ChatActions:
    """Carries out the requests that are one or two calls to ClawChat's conversation routes."""

    settings: LiveSettings
    directory: Directory
    destinations: Destinations
    delivery: Delivery
    approvals: Approvals
    rest: Rest

    async def preview_members(self, request: Request, job: Job) -> dict[str, str]:
        self._require_groups(job)
        return {}

    async def list_conversations(self, request: requests.ListConversations, job: Job) -> Receipt:
        return done(await with_retries(lookups.conversations, self.rest))

    async def list_friends(self, request: requests.ListFriends, job: Job) -> Receipt:
        return done(await with_retries(lookups.friends, self.rest))

    async def get_conversation(self, request: requests.GetConversation, job: Job) -> Receipt:
        return await self._read(job)

    async def list_members(self, request: requests.ListMembers, job: Job) -> Receipt:
        return await self._read(job, "users")

    async def open_direct(self, request: requests.OpenDirect, job: Job) -> Receipt:
        chat_id = await self.destinations.open_direct(request.user_id)
        return done({"conversation": {"id": chat_id, "type": "direct"}}, chat_id)

    async def create_group(self, request: requests.CreateGroup, job: Job) -> Receipt:
        self._require_groups(job)
        body = {"type": "group", "title": request.title, "member_ids": request.member_ids}
        call = Call("POST", route("conversations"), body)
        result = await self.approvals.call(job, "create", call, repeatable=False)
        if chat_id := id_in(unwrapped(result, "conversation"), "id"):
            return done(result, chat_id)
        # An approved call gives no id. The group exists, so not finding it must not fail the request.
        with contextlib.suppress(Outage, Refusal):
            listed = await with_retries(lookups.conversations, self.rest)
            if namesakes := [chat for chat in listed if chat.get("title") == request.title]:
                newest = max(namesakes, key=lambda chat: (text_in(chat, "created_at"), id_in(chat, "id")))
                return done({"conversation": newest}, id_in(newest, "id"))
        return done(result)

    async def add_member(self, request: requests.AddMember, job: Job) -> Receipt:
        self._require_groups(job)
        chat_id = await self._group_id(request, job)
        call = Call("POST", route("conversations", chat_id, "members"), {"user_id": request.member_id})
        return done(await self.approvals.call(job, "add", call, repeatable=False), chat_id)

    async def leave_group(self, request: requests.LeaveGroup, job: Job) -> Receipt:
        chat_id = await self._group_id(request, job)
        await self.approvals.note(job, "leave", CallNote())
        result = None
        try:
            call = Call("POST", route("conversations", chat_id, "leave"))
            result = await with_retries(self.rest.call, call)
        except Refusal:
            # A repeat, after a lost answer or a crash, is refused because the first try worked.
            if await with_retries(lookups.chat, self.rest, chat_id, self.directory.agent.id, None):
                raise
            if not self.directory.chats.get(chat_id):
                raise Failure("not_member", NOTHING_TO_LEAVE) from None
        self.directory.room(chat_id).confirm()
        await self.directory.left(chat_id)
        return done(result, chat_id)

    async def _read(self, job: Job, *below: str) -> Receipt:
        chat_id = await self.destinations.chat_id(job)
        await self.delivery.check_member(chat_id)
        return done(await with_retries(self.rest.get, route("conversations", chat_id, *below)), chat_id)

    async def _group_id(self, request: Request, job: Job) -> str:
        """Returns the id of the job's chat, after checking that it is a group that we are in."""
        chat = self.directory.chats.get(job.chat_id or "")
        if request.target.user_id or (chat and not chat.is_group):
            advice = 'Give the group\'s "chat_id".'
            raise invalid(f"{request.action} needs a group, and that is a direct chat. {advice}")
        chat_id = await self.destinations.chat_id(job)
        if not job.claim.has_called:
            await self.delivery.check_member(chat_id)
        return chat_id

    def _require_groups(self, job: Job) -> None:
        if not self.settings.now.groups and not job.claim.has_called:
            raise Failure(*CLOSED[Reason.GROUPS_OFF])


@dataclass(kw_only=True, repr=False, eq=False)
class Searching:
    """Carries out `history`. The scan runs in a thread, and what it finds is read again in case of a recall."""

    settings: LiveSettings
    as_lines: AsLines
    messages: History
    chats: Chats
    home: Home

    async def history(self, request: SearchHistory, job: Job) -> Receipt:
        chat_id = job.chat_id
        history = self.messages
        before = history.number_of(request.before) if request.before else history.last_n() + 1
        if not before:
            advice = 'Give the "id" of the oldest one in the last result.'
            raise invalid(f'"before" is not a stored message. {advice}')
        if request.user_id and not chat_id:
            return done([])
        search = Search(request.query, chat_id, before, self.settings.now.groups, request.limit)
        numbers = await in_own_thread(numbers_of_matches, self.home.database, search)
        return done(self._result(sorted(numbers)))

    def _result(self, numbers: list[int]) -> list[dict[str, object]]:
        """Returns those messages, cut as in a turn if together they are too large."""
        found: list[Stored] = []

        def read_one_by_one() -> Iterator[tuple[Message, int]]:
            for stored in filter(None, map(self.messages.numbered, numbers)):
                message = stored.message
                chat = self.chats.get(stored.message.chat_id)
                if self.settings.now.groups or not (chat and chat.is_group):
                    found.append(stored._replace(message=message._replace(text="")))
                    yield message, 1

        kept = share_out(read_one_by_one(), TURN_CHARACTERS)
        result = []
        for stored in found:
            message = kept[stored.message.id]
            original = self.messages.find(message.reply_to or "", message.chat_id)
            quoted = {original.id: cut(original, LEAST_KEPT)} if original else {}
            [line] = self.as_lines([stored._replace(message=message)], quoted)
            title = self.chats.name_of(message.chat_id)
            result.append({"chat_id": message.chat_id, "chat_title": title, **line})
        return result
