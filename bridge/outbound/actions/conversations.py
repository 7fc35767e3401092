"""The actions that list, open, join and leave chats."""

import contextlib
from dataclasses import dataclass

from bridge.basics.untrusted import id_in, text_in, unwrapped
from bridge.clawchat import lookups
from bridge.clawchat.http import Call, Outage, Refusal, route
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.formats import requests
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.requests import Request
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.delivery import CLOSED, Delivery
from bridge.outbound.destinations import Destinations
from bridge.outbound.job import Job
from bridge.rules.values import Reason
from bridge.store.claims import CallNote

NOTHING_TO_LEAVE = "The agent is not in that group, so there is nothing to leave."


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
