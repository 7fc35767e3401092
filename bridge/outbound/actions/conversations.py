"""The actions that list, open, create and leave conversations."""

import contextlib

from bridge.basics.loose import id_in, text_in, unwrapped
from bridge.basics.part import Part
from bridge.clawchat import lookups
from bridge.clawchat.http import Call, Outage, Refusal, route
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.formats import requests
from bridge.formats.receipt import Failure, Receipt, done, invalid
from bridge.formats.request import Request
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.delivery import CLOSED, Delivery
from bridge.outbound.destinations import Destinations
from bridge.outbound.job import Handler, Job, Preview
from bridge.rules.reasons import Reason
from bridge.store.claims import CallNote


class Conversations(Part):
    """Carries out the requests that are one or two calls to ClawChat's conversation routes."""

    _settings: LiveSettings
    _directory: Directory
    _destinations: Destinations
    _delivery: Delivery
    _approvals: Approvals
    _rest: Rest

    def __post_init__(self) -> None:
        self.handlers: dict[type[Request], Handler] = {
            requests.ListConversations: self.list_conversations,
            requests.ListFriends: self.list_friends,
            requests.GetConversation: self.get_conversation,
            requests.ListMembers: self.list_members,
            requests.OpenDirect: self.open_direct,
            requests.CreateGroup: self.create_group,
            requests.AddMember: self.add_member,
            requests.LeaveGroup: self.leave_group,
        }
        self.previews: dict[type[Request], Preview] = dict.fromkeys(
            (requests.CreateGroup, requests.AddMember), self._preview
        )

    async def _preview(self, request: Request, job: Job) -> dict[str, str]:
        self._require_groups(job)
        return {}

    async def list_conversations(self, request: requests.ListConversations, job: Job) -> Receipt:
        return done(await with_retries(lambda: lookups.conversations(self._rest)))

    async def list_friends(self, request: requests.ListFriends, job: Job) -> Receipt:
        return done(await with_retries(lambda: lookups.friends(self._rest)))

    async def get_conversation(self, request: requests.GetConversation, job: Job) -> Receipt:
        return await self._read(job)

    async def list_members(self, request: requests.ListMembers, job: Job) -> Receipt:
        return await self._read(job, "users")

    async def open_direct(self, request: requests.OpenDirect, job: Job) -> Receipt:
        chat_id = await self._destinations.open_direct(request.user_id)
        return done({"conversation": {"id": chat_id, "type": "direct"}}, chat_id)

    async def create_group(self, request: requests.CreateGroup, job: Job) -> Receipt:
        self._require_groups(job)
        body = {"type": "group", "title": request.title, "member_ids": request.member_ids}
        call = Call("POST", route("conversations"), body)
        result = await self._approvals.call(job, "create", call, repeatable=False)
        if chat_id := id_in(unwrapped(result, "conversation"), "id"):
            return done(result, chat_id)
        # An approved call gives no id. The group exists, so not finding it must not fail the request.
        with contextlib.suppress(Outage, Refusal):
            listed = await with_retries(lambda: lookups.conversations(self._rest))
            if namesakes := [chat for chat in listed if chat.get("title") == request.title]:
                newest = max(namesakes, key=lambda chat: (text_in(chat, "created_at"), id_in(chat, "id")))
                return done({"conversation": newest}, id_in(newest, "id"))
        return done(result)

    async def add_member(self, request: requests.AddMember, job: Job) -> Receipt:
        self._require_groups(job)
        chat_id = await self._group_id(request, job)
        call = Call("POST", route("conversations", chat_id, "members"), {"user_id": request.member_id})
        return done(await self._approvals.call(job, "add", call, repeatable=False), chat_id)

    async def leave_group(self, request: requests.LeaveGroup, job: Job) -> Receipt:
        chat_id = await self._group_id(request, job)
        await self._approvals.note(job, "leave", CallNote())
        result = None
        try:
            call = Call("POST", route("conversations", chat_id, "leave"))
            result = await with_retries(lambda: self._rest.call(call))
        except Refusal:
            # A repeat, after a lost answer or a crash, is refused because the first try worked.
            if await with_retries(lambda: lookups.chat(self._rest, chat_id, self._directory.agent.id, None)):
                raise
            if not self._directory.chats.get(chat_id):
                raise Failure(
                    "not_member", "The agent is not in that group, so there is nothing to leave."
                ) from None
        self._directory.room(chat_id).confirm()
        await self._directory.left(chat_id)
        return done(result, chat_id)

    async def _read(self, job: Job, *below: str) -> Receipt:
        chat_id = await self._destinations.chat_id(job.destination)
        await self._delivery.check_member(chat_id)
        return done(
            await with_retries(lambda: self._rest.get(route("conversations", chat_id, *below))), chat_id
        )

    async def _group_id(self, request: Request, job: Job) -> str:
        """Returns the id of the job's chat, after checking that it is a group that we are in."""
        chat = self._directory.chats.get(job.destination.chat_id or "")
        if request.target.user_id or (chat and not chat.is_group):
            raise invalid(
                f'{request.action} needs a group, and that is a direct chat. Give the group\'s "chat_id".'
            )
        chat_id = await self._destinations.chat_id(job.destination)
        if not job.claim.has_called:
            await self._delivery.check_member(chat_id)
        return chat_id

    def _require_groups(self, job: Job) -> None:
        if not self._settings.now.groups and not job.claim.has_called:
            raise Failure(*CLOSED[Reason.GROUPS_OFF])
