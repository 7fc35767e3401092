"""The actions that list, open, create and leave conversations."""

import contextlib
from typing import Any

from bridge.basics.loose import Json, id_in, text_in, unwrapped
from bridge.clawchat import lookups
from bridge.clawchat.http import Call, Outage, Refusal, route
from bridge.outbound import approvals
from bridge.outbound.courier import CLOSED
from bridge.outbound.job import Job, patiently
from bridge.outbound.request import Failure, invalid
from bridge.rules.reasons import Reason


def done(result: Any, chat_id: str = "") -> Json:
    return {"status": "done", "result": result} | ({"chat_id": chat_id} if chat_id else {})


async def list_conversations(job: Job) -> Json:
    return done(await patiently(lambda: lookups.conversations(job.desk.rest)))


async def list_friends(job: Job) -> Json:
    return done(await patiently(lambda: lookups.friends(job.desk.rest)))


async def get_conversation(job: Job) -> Json:
    return await _read(job)


async def list_members(job: Job) -> Json:
    return await _read(job, "users")


async def _read(job: Job, *below: str) -> Json:
    chat_id = await job.chat_id()
    await job.desk.courier.check_member(chat_id)
    return done(await patiently(lambda: job.desk.rest.get(route("conversations", chat_id, *below))), chat_id)


async def open_direct(job: Job) -> Json:
    chat_id = await job.open_direct(job.values["user_id"])
    return done({"conversation": {"id": chat_id, "type": "direct"}}, chat_id)


async def create_group(job: Job) -> Json:
    _need_groups(job)
    body = {"type": "group", "title": job.values["title"], "member_ids": job.values["member_ids"]}
    result = await approvals.call(job, "create", Call("POST", route("conversations"), body), repeatable=False)
    if chat_id := id_in(unwrapped(result, "conversation").get("id")):
        return done(result, chat_id)
    # An approved call gives no id. The group exists, so not finding it must not fail the request.
    with contextlib.suppress(Outage, Refusal):
        listed = await patiently(lambda: lookups.conversations(job.desk.rest))
        if namesakes := [chat for chat in listed if chat.get("title") == job.values["title"]]:
            newest = max(namesakes, key=lambda chat: (text_in(chat.get("created_at")), id_in(chat.get("id"))))
            return done({"conversation": newest}, id_in(newest.get("id")))
    return done(result)


async def add_member(job: Job) -> Json:
    _need_groups(job)
    chat_id = await _group_id(job)
    if not job.claim.has_called:
        await job.desk.courier.check_member(chat_id)
    call = Call("POST", route("conversations", chat_id, "members"), {"user_id": job.values["member_id"]})
    return done(await approvals.call(job, "add", call, repeatable=False), chat_id)


async def leave_group(job: Job) -> Json:
    chat_id, directory = await _group_id(job), job.desk.directory
    if not job.claim.has_called:
        await job.desk.courier.check_member(chat_id)
        await job.note("call leave", {})
    result = None
    try:
        result = await patiently(
            lambda: job.desk.rest.call(Call("POST", route("conversations", chat_id, "leave")))
        )
    except Refusal:
        # A repeat, after a lost answer or a crash, is refused because the first try worked.
        if await patiently(lambda: lookups.chat(job.desk.rest, chat_id, job.runtime.me, None)):
            raise
        if not job.runtime.chats.get(chat_id):
            raise Failure(
                "not_member", "The agent is not in that group, so there is nothing to leave."
            ) from None
    directory.room(chat_id).confirm()
    await directory.left(chat_id)
    return done(result, chat_id)


async def _group_id(job: Job) -> str:
    chat = job.runtime.chats.get(job.known_chat_id or "")
    if "user_id" in job.values or (chat and not chat.is_group):
        raise invalid(f'{job.action} needs a group, and that is a direct chat. Give the group\'s "chat_id".')
    return await job.chat_id()


def _need_groups(job: Job) -> None:
    if not job.runtime.settings.groups and not job.claim.has_called:
        raise Failure(*CLOSED[Reason.GROUPS_OFF])
