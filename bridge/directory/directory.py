"""Group settings, rooms, members and people: when each is read again, and how long anyone waits for it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial

from bridge.clawchat import lookups
from bridge.clawchat.events import MetadataChanged, Signal
from bridge.clawchat.http import Refusal
from bridge.clawchat.rest import Rest
from bridge.directory.reading import Reading
from bridge.rules.gate import closed_to_us
from bridge.rules.reasons import Reason
from bridge.rules.values import Agent, Chat, GroupSettings, Person
from bridge.runtime import Runtime, log_decisions
from bridge.store.pairing import Pairing

SHORT_WAIT = 1
STALE_WAIT = 5
DEFAULTS = GroupSettings()


class Directory:
    def __init__(self, runtime: Runtime, rest: Rest, pairing: Pairing) -> None:
        self._runtime = runtime
        self._rest = rest
        self._chats = runtime.chats
        records = runtime.records
        self.agent = Agent(runtime.me, *records.fact("profile", (pairing.name, pairing.behavior)))
        self._settings = {
            chat: GroupSettings(*row) for chat, row in records.fact("group_settings", {}).items()
        }
        self.group_settings = Reading(runtime, "the group settings", self._read_group_settings)
        self._profile = Reading(runtime, "the agent's profile", self._read_profile)
        self._readings: dict[tuple[str, str], Reading] = {}
        self._not_listed: defaultdict[str, set[str]] = defaultdict(set)
        self.on_settings_change: Callable[[], None] = lambda: None

    # What we know now

    def settings_for(self, chat: Chat) -> GroupSettings:
        return self._settings.get(chat.id, DEFAULTS) if chat.is_group else DEFAULTS

    def closed_to_us(self, chat: Chat) -> Reason | None:
        return closed_to_us(chat, self.settings_for(chat), self._runtime.settings.groups)

    def who(self, user_id: str) -> Person:
        if user_id == self.agent.id:
            return Person(user_id, self.agent.name, "self")
        _, name, kind = self._chats.person(user_id) or Person(user_id, "", "unknown")
        if user_id == self._runtime.owner:
            return Person(user_id, name or "Owner", "human")
        return Person(user_id, name or user_id, kind)

    # What makes it stale

    def renew_all(self) -> None:
        """On each connect, since changes to descriptions and behavior are never replayed."""
        self._not_listed.clear()
        for reading in self._readings.values():
            reading.outdate()
        self._profile.renew()
        self.person(self._runtime.owner).start()
        self._renew_group_settings()

    def _renew_group_settings(self) -> None:
        if self._runtime.settings.groups:
            self.group_settings.renew()

    def notice(self, news: Signal | MetadataChanged) -> None:
        match news:
            case MetadataChanged(chat_id, scope):
                if not scope or not scope <= {"title", "description"}:
                    self._profile.renew()
                if scope != {"behavior"}:
                    self._outdate("room", chat_id)
                if not scope or not scope <= {"title", "description", "behavior"}:
                    self._outdate("members", chat_id)
            case Signal("agent.config.changed"):
                self._renew_group_settings()
            case Signal("user.profile_updated", user_id):
                if user_id == self.agent.id:
                    self._profile.renew()
                elif self._chats.person(user_id):
                    self.person(user_id).renew()
            case Signal(kind, chat_id) if kind.startswith("conversation."):
                self._not_listed.pop(chat_id, None)
                self._outdate("members", chat_id)
                self._outdate("room", chat_id)
                # The signal does not say who came or went. It may have been us.
                chat = self._chats.get(chat_id)
                if kind == "conversation.member_removed" or (chat and chat.gone):
                    self.check_membership(chat_id)

    def check_membership(self, chat_id: str) -> None:
        chat = self._chats.get(chat_id)
        if self._runtime.settings.groups and chat and chat.is_group and chat.gone != "dissolved":
            self.room(chat_id).renew()

    def mark_gone(self, chat_id: str, *, dissolved: bool = False) -> list[str]:
        """Call it inside a commit. Returns the ids of the waiting messages that it dropped."""
        chat = self._chats.get(chat_id) or Chat(chat_id, is_group=True)
        if not chat.is_group or chat.gone == "dissolved":
            return []
        self._chats.put(Chat(chat_id, True, gone="dissolved") if dissolved else chat._replace(gone="left"))
        self._chats.put_members(chat_id, [])
        self._outdate("members", chat_id)
        if dissolved:
            self._runtime.history.forget_chat(chat_id)
        return self._runtime.history.drop_batch(chat_id, Reason.LEFT_GROUP)

    async def left(self, chat_id: str) -> None:
        dropped = await self._runtime.save(lambda: self.mark_gone(chat_id))
        log_decisions((message_id, chat_id, Reason.LEFT_GROUP) for message_id in dropped)

    # Waiting for it

    def knows(self, chat: Chat, senders: set[str]) -> bool:
        """Whether a turn from these senders can be made with no waiting at all."""
        readings = (*self._background(chat, senders), *self._unknown(senders))
        return all(reading.fresh for reading in readings) and not self._newcomers(chat, senders)

    async def learn(self, chat: Chat, senders: set[str]) -> bool:
        """Gets what a turn needs. False while a failing lookup hides a sender, or whether we are a member."""
        newcomers, members = self._newcomers(chat, senders), self.members(chat.id)
        if newcomers and members.fresh:
            members.outdate()
        room_wait = SHORT_WAIT if senders == {self._runtime.owner} else STALE_WAIT
        await asyncio.gather(
            *(
                reading.briefly(room_wait if chat.is_group and reading is not self._profile else SHORT_WAIT)
                for reading in self._background(chat, senders)
            )
        )
        if newcomers:
            await members.settled(None)
            if not members.fresh:
                return False
            self._not_listed[chat.id] |= self._newcomers(chat, senders)
        identified = all(await asyncio.gather(*(person.ready() for person in self._unknown(senders))))
        return identified and (not chat.gone or self.room(chat.id).fresh)

    def _background(self, chat: Chat, senders: set[str]) -> list[Reading]:
        """Worth a short wait. After that, what we last knew will do."""
        if chat.is_group:
            return [self._profile, self.room(chat.id), self.members(chat.id)]
        for sender in senders:
            self.person(sender).start()
        return [self._profile, *(self.person(sender) for sender in senders if not self._chats.person(sender))]

    def _newcomers(self, chat: Chat, senders: set[str]) -> set[str]:
        """Each causes one fresh read of the member list."""
        strangers = (
            senders - {self._runtime.owner} - self._not_listed.get(chat.id, set()) if chat.is_group else ()
        )
        return {sender for sender in strangers if not self._chats.is_member(chat.id, sender)}

    def _unknown(self, senders: set[str]) -> list[Reading]:
        """Somebody may have spoken and then left, or be listed without a type."""
        return [self.person(sender) for sender in senders if self.who(sender).kind == "unknown"]

    def room(self, chat_id: str) -> Reading:
        return self._reading("room", chat_id, self._read_room)

    def members(self, chat_id: str) -> Reading:
        return self._reading("members", chat_id, self._read_members)

    def person(self, user_id: str) -> Reading:
        return self._reading("person", user_id, self._read_person)

    def _reading(self, kind: str, key: str, read: Callable[[str], Awaitable[None]]) -> Reading:
        if (kind, key) not in self._readings:
            self._readings[kind, key] = Reading(self._runtime, f"{kind} {key}", partial(read, key))
        return self._readings[kind, key]

    def _outdate(self, kind: str, key: str) -> None:
        if reading := self._readings.get((kind, key)):
            reading.outdate()

    # Reading it

    async def _read_group_settings(self) -> None:
        settings = await lookups.group_settings(self._rest)
        if settings != self._settings:
            await self._runtime.save(lambda: self._runtime.records.put_fact("group_settings", settings))
            self._settings = settings
            self.on_settings_change()

    async def _read_profile(self) -> None:
        try:
            name, behavior = await lookups.profile(self._rest, self._runtime.agent_id)
        except Refusal:
            return
        agent = Agent(self.agent.id, name or self.agent.name, behavior)
        if agent != self.agent:
            await self._runtime.save(lambda: self._runtime.records.put_fact("profile", agent[1:]))
            self.agent = agent

    async def _read_room(self, chat_id: str) -> None:
        chat = await lookups.chat(self._rest, chat_id, self.agent.id, self._chats.get(chat_id))
        known = self._chats.get(chat_id)
        if chat is None:
            if known:
                await self.left(chat_id)
        elif chat != known and not (known and known.gone == "dissolved"):
            # With groups off, we keep only the fact that it is one.
            kept = Chat(chat_id, True) if chat.is_group and not self._runtime.settings.groups else chat
            await self._runtime.save(lambda: self._chats.put(kept))

    async def _read_members(self, chat_id: str) -> None:
        try:
            listed = await lookups.members(self._rest, chat_id)
        except Refusal:
            listed = []
        people = [person for person in map(lookups.as_person, listed) if person.id]
        if set(people) != set(self._chats.members(chat_id)):
            await self._runtime.save(lambda: self._chats.put_members(chat_id, people))

    async def _read_person(self, user_id: str) -> None:
        person = lookups.as_person(await lookups.user(self._rest, user_id))
        if person != self._chats.person(user_id):
            await self._runtime.save(lambda: self._chats.put_people([person]))
