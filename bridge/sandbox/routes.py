"""Answers the sandbox's REST routes. Each returns the envelope's `data`, or raises `ErrorAnswer`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from bridge.basics.ids import new_id
from bridge.basics.untrusted import Json
from bridge.sandbox.world import DEFAULT_SETTINGS, Card, ErrorAnswer, World

# These error codes go in the envelope, which is sent with HTTP status 200.
BAD_REQUEST = 400
UNAUTHORIZED = 401
NOT_FOUND = 404  # This is a guess: the code for a chat that we are not in is unpublished.
INVALID_REFRESH_TOKEN = 10003
INVALID_CODE = 16008
REDEEMED_ELSEWHERE = 16024
NOT_A_FRIEND = 19012
APPROVAL_PENDING = 21001
NOT_STARTED_BY_OWNER = 21007
NO_SUCH_TARGET = 29001  # Orchestration fails with 29001 to 29005. The sandbox uses only the first.


class RestRequest(NamedTuple):
    """Holds one REST call, with its path split into decoded segments and its header names in lower case."""

    method: str
    path: list[str]
    headers: dict[str, str]
    body: Json  # This holds the JSON body, the query or the uploaded file.


def answer(world: World, request: RestRequest, base_url: str) -> Any:
    match request.method, request.path:
        case "POST", ["v1", "agents", "connect", *check]:
            return _connect(world, request, only_check=bool(check))
        case "POST", ["v1", "auth", "refresh"]:
            return _refresh(world, request)
    if not world.accepts(request.headers.get("authorization", "").removeprefix("Bearer ")):
        raise ErrorAnswer(UNAUTHORIZED, "unauthorized")
    match request.method, request.path:
        case _, ["v1", "agents", "me", "orchestration", *rest]:
            if request.headers.get("x-clawchat-origin-initiator", world.owner) != world.owner:
                raise ErrorAnswer(NOT_STARTED_BY_OWNER, "only the owner may start this")
            return _if_approved(world, request, "orchestrate", lambda: _orchestrate(world, request, rest))
        case "GET", ["v1", "agents", "me", "group-settings"]:
            ours = ((chat, row) for (chat, agent), row in world.settings.items() if agent == world.agent_id)
            return {"settings": [{"conversation_id": chat} | row for chat, row in ours]}
        case "GET", ["v1", "agents", "me", "owner"]:
            return {"user": world.people[world.owner] | ({"locale": world.locale} if world.locale else {})}
        case "GET", ["v1", "agents", world.agent_id]:
            return {"agent": world.agents[world.agent_id]}
        case "GET", ["v1", "users", user_id] if user_id in world.people:
            return {"user": world.people[user_id]}
        case "GET", ["v1", "friendships"]:
            return {"friends": [world.people[friend] for friend in sorted(world.friends)]}
        case _, ["v1", "conversations", *rest]:
            return _conversations(world, request, rest)
        case "POST", ["media", "upload"] if request.body["content"]:
            return store_file(world, base_url, **request.body)
    raise ErrorAnswer(NOT_FOUND, "not found")


def store_file(world: World, base_url: str, name: str, mime: str, content: bytes) -> Json:
    key = new_id()
    family = mime.partition("/")[0]
    world.media[key] = content
    kind = family if family in ("image", "audio", "video") else "file"
    return {"kind": kind, "url": f"{base_url}/media/{key}", "name": name, "mime": mime, "size": len(content)}


def _connect(world: World, request: RestRequest, only_check: bool) -> Json:
    code = request.body["code"]
    device = request.headers["x-device-id"]
    spent_by = world.codes.get(code)
    if only_check:
        status = {None: "invalid", "": "pending"}.get(spent_by, "paired")
        return {"pairable": spent_by == "", "status": status}
    if spent_by is None:
        raise ErrorAnswer(INVALID_CODE, "invalid connect code")
    if spent_by not in ("", device):
        raise ErrorAnswer(REDEEMED_ELSEWHERE, "redeemed elsewhere")
    world.codes[code] = world.device = device
    return {"agent": world.agents[world.agent_id], "conversation": {"id": world.direct}} | world.new_tokens()


def _refresh(world: World, request: RestRequest) -> Json:
    offered = request.body["refresh_token"]
    if request.headers.get("x-device-id") != world.device or "authorization" in request.headers:
        raise ErrorAnswer(BAD_REQUEST, "bad request")
    if not offered or offered not in (world.refresh_token, world.previous_refresh_token):
        raise ErrorAnswer(INVALID_REFRESH_TOKEN, "invalid refresh token")
    # A token works once more, in case its answer was lost.
    world.previous_refresh_token = offered if offered == world.refresh_token else ""
    return world.new_tokens()


def _conversations(world: World, request: RestRequest, path: list[str]) -> Any:
    body = request.body
    match request.method, path:
        case "GET", []:
            ours = [chat_id for chat_id in world.rooms if world.has_us_in(chat_id)]
            start = int(body.get("before", 0))
            end = start + min(100, int(body.get("limit", 30)))
            page = [_summary(world, chat_id) for chat_id in ours[start:end]]
            return {"conversations": page, "next_before": str(end) if end < len(ours) else None}
        case "POST", ["direct"]:
            _need_friends(world, [body["peer_id"]])
            return {"conversation": {"id": world.direct_with(body["peer_id"]), "type": "direct"}}
        case "POST", []:
            _need_friends(world, body["member_ids"])

            create = partial(world.add_group, body["title"], world.me, *body["member_ids"])
            return _if_approved(world, request, "group.manage", lambda: {"conversation": {"id": create()}})
        case _, [chat_id, *_] if not world.has_us_in(chat_id):
            raise ErrorAnswer(NOT_FOUND, "not found")
        case "GET", [chat_id]:
            room = world.rooms[chat_id]
            roles = [{"user_id": it, "role": "member" if n else "owner"} for n, it in enumerate(room.members)]
            return _summary(world, chat_id) | {"description": room.description, "participants": roles}
        case "GET", [chat_id, "users"]:
            return {"users": [world.people[member] for member in world.rooms[chat_id].members]}
        case "POST", [chat_id, "leave"]:
            return world.rooms[chat_id].members.remove(world.me)
        case "POST", [chat_id, "members"]:
            _need_friends(world, [body["user_id"]])
            add = partial(world.set_member, chat_id, body["user_id"], True)
            return _if_approved(world, request, "group.manage", add)
    raise ErrorAnswer(NOT_FOUND, "not found")


def _summary(world: World, chat_id: str) -> Json:
    room = world.rooms[chat_id]
    peer = world.people[room.members[0]] if room.kind == "direct" else None
    return {"id": chat_id, "type": room.kind, "title": room.title, "peer": peer}


def _need_friends(world: World, users: list[str]) -> None:
    if not world.friends.issuperset(users):
        raise ErrorAnswer(NOT_A_FRIEND, "not a friend")


def _if_approved(world: World, request: RestRequest, operation: str, perform: Callable[[], Any]) -> Any:
    """Performs the call if it needs no approval. Otherwise it makes a card for the owner and raises."""
    call = f"{request.method} /{'/'.join(request.path)}"
    if not world.asks_approval or call in world.allowed_once:
        world.allowed_once.discard(call)
        return perform()
    request_id = f"req_{new_id()}"
    world.cards[request_id] = Card(operation, call, perform)
    world.announce({"event": "card", "call": call})
    expires_at = datetime.fromtimestamp(time.time() + world.card_seconds, UTC).isoformat()
    details = {"request_id": request_id, "operation": operation, "expires_at": expires_at}
    raise ErrorAnswer(APPROVAL_PENDING, "pending", details)


def _orchestrate(world: World, request: RestRequest, path: list[str]) -> Any:
    body = request.body
    agents = world.agents
    owners = {it: room.members[0] for it, room in world.rooms.items() if room.kind == "group"}
    groups = [it for it in owners if owners[it] == world.owner]
    match request.method, path:
        case "GET", ["agents"]:
            return {"agents": list(agents.values())}
        case method, ["agents", agent_id] if agent_id in agents:
            if method == "PATCH":
                agents[agent_id]["behavior"] = body["behavior"]
                world.invalidate(world.direct, ["behavior"])
            return {"agent": agents[agent_id]}
        case "GET", ["groups"]:
            return {"groups": [_group(world, chat_id) for chat_id in groups]}
        case "POST", ["groups"] if agents.keys() >= set(body["agent_ids"]):
            members = (agents[agent_id]["user_id"] for agent_id in body["agent_ids"])
            return {"group": _group(world, world.add_group(body["title"], world.owner, *members))}
        case _, ["groups", chat_id, *rest] if chat_id in groups:
            _change_group(world, request, chat_id, rest)
            return {"group": _group(world, chat_id)}
        case "POST", ["connect-codes"]:
            return {"code": world.new_code()}
        case "GET", ["connect-codes", code] if code in world.codes:
            return {"code": code, "status": "paired" if world.codes[code] else "pending"}
    raise ErrorAnswer(NO_SUCH_TARGET, "no such agent, group or code")


def _change_group(world: World, request: RestRequest, chat_id: str, path: list[str]) -> None:
    match request.method, path:
        case "GET", []:
            pass
        case "PATCH", []:
            world.describe(chat_id, request.body["description"])
        case "POST", ["members"] if request.body["agent_id"] in world.agents:
            world.set_member(chat_id, world.agents[request.body["agent_id"]]["user_id"], True)
        case "DELETE", ["members", agent_id] if agent_id in world.agents:
            world.set_member(chat_id, world.agents[agent_id]["user_id"], False)
        case "PATCH", ["agents", agent_id] if agent_id in world.agents:
            changes = {key: request.body[key] for key in DEFAULT_SETTINGS if key in request.body}
            world.configure(chat_id, agent_id, **changes)
        case _:
            raise ErrorAnswer(NO_SUCH_TARGET, "no such agent")


def _group(world: World, chat_id: str) -> Json:
    room = world.rooms[chat_id]
    seated = [
        agent | world.settings.get((chat_id, agent_id), DEFAULT_SETTINGS)
        for agent_id, agent in world.agents.items()
        if agent["user_id"] in room.members
    ]
    return {"id": chat_id, "title": room.title, "description": room.description, "agents": seated}
