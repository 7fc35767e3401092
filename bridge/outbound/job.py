"""One claimed request while it is being carried out, with everything that its handler may use."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from bridge.basics.loose import id_in, unwrapped
from bridge.basics.waiting import Backoff
from bridge.clawchat.connection import Connection
from bridge.clawchat.http import Call, Outage, route
from bridge.clawchat.rest import Rest
from bridge.directory.directory import Directory
from bridge.outbound.courier import Courier
from bridge.outbound.request import Request, invalid
from bridge.outbound.typing_signal import TypingSignal
from bridge.rules.values import Chat
from bridge.runtime import Runtime
from bridge.store.claims import Claim
from bridge.store.turns import TurnRecord

T = TypeVar("T")

RETRY_PAUSES = (1, 2, 3)
IDENTIFY_PATIENCE = 300


class Desk(NamedTuple):
    runtime: Runtime
    directory: Directory
    rest: Rest
    connection: Connection
    courier: Courier
    typing: TypingSignal
    plans_under_way: set[str]


class Destination(NamedTuple):
    turn: TurnRecord | None
    chat_id: str | None
    user_id: str | None


def destination_of(request: Request, runtime: Runtime) -> Destination:
    """As far as the store can tell. A `user_id` may still need its chat opened."""
    turn_id, chat_id, user_id = (request.values.get(key) for key in ("turn", "chat_id", "user_id"))
    turn = runtime.turns.get(turn_id) if turn_id else None
    if turn_id and not turn:
        raise invalid(f'There is no turn {turn_id}. Give the "id" from a turn file, or use "chat_id".')
    if chat_id == "owner":
        chat_id = runtime.owner_chat
    if turn and chat_id and chat_id != turn.chat_id:
        raise invalid('"turn" and "chat_id" name different chats. Keep one of them.')
    chat_id = turn.chat_id if turn else chat_id or (runtime.chats.direct_with(user_id) if user_id else None)
    chat = runtime.chats.get(chat_id) if chat_id else None
    if user_id and chat and (chat.is_group or chat.peer_id not in (None, user_id)):
        raise invalid('"user_id" names a different chat than "turn" or "chat_id". Keep one of them.')
    return Destination(turn, chat_id, user_id or (chat.peer_id if chat else None))


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Rides out a brief outage. Only for calls that are safe to repeat."""
    for pause in RETRY_PAUSES:
        try:
            return await attempt()
        except Outage:
            await asyncio.sleep(pause)
    return await attempt()


class Job:
    def __init__(
        self,
        desk: Desk,
        claim: Claim,
        request: Request,
        step_aside: Callable[[], object],
        wait_for_elders: Callable[[Chat], Awaitable[None]],
    ) -> None:
        self.desk = desk
        self.runtime = desk.runtime
        self.claim = claim
        self.action, self.values = request
        self.turn, self.known_chat_id, _ = destination_of(request, desk.runtime)
        self.step_aside = step_aside  # lets the requests behind this one go ahead
        self._wait_for_elders = wait_for_elders

    async def note(self, key: str, value: object) -> None:
        await self.runtime.disk.insist(lambda: self.claim.note(key, value))

    async def chat_id(self) -> str:
        # A person is looked up each time: the chat goes when the friendship does, and this restores it.
        named_outright = "turn" in self.values or "chat_id" in self.values
        user_id = self.values.get("user_id")
        if self.known_chat_id and (
            not user_id or (named_outright and self.runtime.chats.get(self.known_chat_id))
        ):
            return self.known_chat_id
        if user_id == self.runtime.owner and not named_outright:
            return self.runtime.owner_chat
        opened = await self.open_direct(self.values["user_id"])
        if named_outright and opened != self.known_chat_id:
            raise invalid('"user_id" and "chat_id" name different chats. Keep one of them.')
        return opened

    async def open_direct(self, user_id: str) -> str:
        call = Call("POST", route("conversations", "direct"), {"peer_id": user_id})
        chat_id = id_in(
            unwrapped(await patiently(lambda: self.desk.rest.call(call)), "conversation").get("id")
        )
        if not chat_id:
            raise Outage("the server did not say which chat it opened")
        await self.runtime.save(lambda: self.runtime.chats.put(Chat(chat_id, False, user_id)))
        return chat_id

    async def chat(self) -> Chat:
        chat = await self._identify()
        await self._wait_for_elders(chat)  # only now may we know that a user id and a chat id are one chat
        return chat

    async def _identify(self) -> Chat:
        """Finds out whether a chat that we have never seen is a group, since groups may be off."""
        runtime, chat_id = self.runtime, await self.chat_id()
        backoff, give_up_at = Backoff(1, 15), runtime.clock.steady() + IDENTIFY_PATIENCE
        while (chat := runtime.chats.get(chat_id)) is None:
            if await self.desk.directory.room(chat_id).ready():
                if chat := runtime.chats.get(chat_id):
                    return chat
                # We are not in it. The server will refuse it in its own words.
                self.desk.directory.room(chat_id).outdate()
                return Chat(chat_id, is_group=False)
            if runtime.settings.groups:
                return Chat(chat_id, is_group=True)  # the stricter guess: mute and pacing apply
            if runtime.clock.steady() > give_up_at:
                raise Outage("could not learn whether this chat is a group", maybe_done=False)
            await asyncio.sleep(backoff.take())
        return chat
