"""Reads from the REST routes, and accepts each of the shapes that the server may answer in."""

import asyncio
from urllib.parse import urlencode

from bridge.basics import untrusted
from bridge.basics.untrusted import Json, id_in, list_in, object_in, objects_in, text_in, unwrapped
from bridge.clawchat.http import Outage, Refusal, route
from bridge.clawchat.rest import Rest
from bridge.rules.values import Chat, GroupSettings, Person, ReplyMode, SenderKind

KINDS: dict[str, SenderKind] = {"user": "human", "agent": "agent"}
MOST_PAGES = 1000
PAGE_SIZE = 100  # This is the most that the server allows.
DEFAULT_BATCH_DELAY = 10
MOST_DELAY = 3600


async def group_settings(rest: Rest) -> dict[str, GroupSettings]:
    data = await rest.get(route("agents", "me", "group-settings"))
    if not isinstance(data, dict) or not isinstance(data.get("settings") or [], list):
        # This is an outage, because taking it for an empty list would unmute every group.
        raise Outage("the group settings could not be read")
    found = {}
    for row in objects_in(data, "settings"):
        mode: ReplyMode = "mention" if row.get("reply_mode") == "mention" else "all"
        delay = untrusted.seconds_in(row.get("batch_delay_seconds")) or DEFAULT_BATCH_DELAY
        found[id_in(row, "conversation_id")] = GroupSettings(
            bool(row.get("muted")), mode, min(delay, MOST_DELAY)
        )
    return found


async def profile(rest: Rest, agent_id: str) -> tuple[str, str]:
    """Returns our agent's name and behavior."""
    agent = unwrapped(await rest.get(route("agents", agent_id)), "agent")
    if not agent:
        raise Outage("the agent's profile could not be read")
    return text_in(agent, "nickname"), text_in(agent, "behavior")


async def owners_locale(rest: Rest) -> str | None:
    """Returns the tag that the owner's app has reported, which may be empty, or None if the server will not say."""
    try:
        return text_in(unwrapped(await rest.get(route("agents", "me", "owner")), "user"), "locale")[:40]
    except Refusal:
        return None


async def conversation(rest: Rest, chat_id: str) -> Json:
    return unwrapped(await rest.get(route("conversations", chat_id)), "conversation")


async def conversations(rest: Rest) -> list[Json]:
    """Returns all our conversations, from every page.

    It raises rather than return part of the list, because a missing group would look as if we had been
    removed from it.
    """
    found: dict[str, Json] = {}
    query: Json = {"limit": PAGE_SIZE}
    for _ in range(MOST_PAGES):
        page = object_in(await rest.get(f"{route('conversations')}?{urlencode(query)}"))
        if "conversations" not in page:
            break
        for entry in objects_in(page["conversations"]):
            found.setdefault(id_in(entry, "id"), entry)
        cursor = page.get("next_before")
        if cursor in (None, ""):
            return list(found.values())
        if cursor == query.get("before"):
            break
        query["before"] = cursor
    raise Outage("the list of conversations could not be read to its end")


async def chat(rest: Rest, chat_id: str, me: str, known: Chat | None) -> Chat | None:
    """Returns the chat, or None if we are not in it.

    The error code for "not a member" is unpublished, so only the full list of conversations can show that
    we were removed.
    """
    try:
        record = await conversation(rest, chat_id)
    except Refusal:
        record = {}
    roles = _roles(record)
    if not record or (roles and me not in roles):
        try:
            listed = [entry for entry in await conversations(rest) if entry.get("id") == chat_id]
        except Refusal as refusal:
            raise Outage(str(refusal)) from None
        if not listed:
            return None
        if not record and known:
            return known._replace(gone=None)
        record = record or listed[0]
    if known.is_group if known else record.get("type") not in ("direct", "self"):
        owner = next((user for user, role in roles.items() if role == "owner"), None)
        return Chat(chat_id, True, None, text_in(record, "title"), text_in(record, "description"), owner)
    other = next((user for user in roles if user != me), None)
    return Chat(chat_id, False, id_in(record, "peer", "id") or other)


async def members(rest: Rest, chat_id: str) -> list[Json]:
    data = await rest.get(route("conversations", chat_id, "users"))
    for listed in (data, object_in(data).get("users"), object_in(data).get("members")):
        if isinstance(listed, list):
            return [entry | {"id": _user_id(entry)} for entry in map(object_in, listed)]
    participants = _roles(await conversation(rest, chat_id))
    return await asyncio.gather(*(user(rest, user_id) for user_id in participants))


async def user(rest: Rest, user_id: str) -> Json:
    try:
        record = unwrapped(await rest.get(route("users", user_id)), "user")
    except Refusal:
        return {"id": user_id}  # A refusal is final, so the user is returned with no name and no type.
    return record | {"id": user_id, "user_id": user_id}


async def friends(rest: Rest) -> list[Json]:
    data = await rest.get(route("friendships"))
    return list_in(data) or list_in(data, "friends")


def as_person(record: Json) -> Person:
    kind = KINDS.get(text_in(record, "type"), "unknown")
    return Person(_user_id(record), text_in(record, "nickname"), kind)


def _user_id(record: Json) -> str:
    return id_in(record, "user_id") or id_in(record, "id")


def _roles(record: Json) -> Json:
    participants = objects_in(record, "participants")
    return {user: entry.get("role") for entry in participants if (user := id_in(entry, "user_id"))}
