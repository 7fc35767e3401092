"""What we know of people and chats, and which of the server's signals make that stale."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from bridge.basics.language import tr
from bridge.basics.running import Changes, Tasks
from bridge.basics.untrusted import one_line
from bridge.clawchat import lookups
from bridge.clawchat.frames import MetadataChanged, Signal
from bridge.clawchat.http import Refusal
from bridge.clawchat.rest import Rest
from bridge.config.settings import LiveSettings
from bridge.directory.lookup import Lookup
from bridge.rules.gate import closed_to_us
from bridge.rules.values import Agent, Chat, GroupSettings, Person, Reason
from bridge.store.chats import Chats
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.history import Decided, History, log_decisions
from bridge.store.pairing import Pairing
from bridge.store.projects import Projects

STALE_WAIT = 5  # how long to wait for a read before going on with what we last knew
DEFAULTS = GroupSettings()


@dataclass(kw_only=True, repr=False, eq=False)
class Directory:
    """Answers at once from what is stored, and reads from the server what its signals say has changed."""

    pairing: Pairing
    settings: LiveSettings
    rest: Rest
    tasks: Tasks
    disk: Disk
    history: History
    projects: Projects
    chats: Chats
    facts: Facts

    def __post_init__(self) -> None:
        pairing = self.pairing
        self.me = pairing.user_id
        self.agent_id = pairing.agent_id
        self.paired_at = pairing.first_paired_at
        self.owner = pairing.owner_id
        self.owner_chat = pairing.owner_chat
        self._guests_rest = Rest(self.rest.tokens)  # for the lookups that anyone can cause by the hundred
        self.agent = Agent(self.me, *self.facts.profile.get() or (pairing.name, pairing.behavior))
        self._by_group = self.facts.group_settings.get() or {}
        self.group_settings = Lookup(self.tasks, "the group settings", self._read_group_settings)
        self.profile = Lookup(self.tasks, "the agent's profile", self._read_profile)
        self.settings_changes = Changes()
        self._lookups: dict[tuple[str, str], Lookup] = {}
        self._not_listed: defaultdict[str, set[str]] = defaultdict(set)

    # What we know now

    def chat(self, chat_id: str) -> Chat:
        """Returns a chat that has had a message or a turn, and so is certain to be on record."""
        chat = self.chats.known(chat_id)
        is_work_room = chat.is_group and self.projects.is_work_room(chat_id)
        return chat._replace(is_work_room=True) if is_work_room else chat

    def unlisted(self, chat: Chat, senders: set[str]) -> set[str]:
        """Returns the senders that a group's cached member list lacks."""
        if not chat.is_group:
            return set()
        guests = senders - {self.owner} - self._not_listed.get(chat.id, set())
        return {guest for guest in guests if not self.chats.is_member(chat.id, guest)}

    def settings_for(self, chat: Chat) -> GroupSettings:
        settings = self._by_group.get(chat.id, DEFAULTS) if chat.is_group else DEFAULTS
        return settings._replace(batch_delay_seconds=0) if chat.is_work_room else settings

    def closed_to_us(self, chat: Chat) -> Reason | None:
        return closed_to_us(chat, self.settings_for(chat), self.settings.now.groups)

    def who(self, user_id: str) -> Person:
        if user_id == self.agent.id:
            return Person(user_id, self.agent.name, "self")
        _, name, kind = self.chats.person(user_id) or Person(user_id, "", "unknown")
        if user_id == self.owner:
            return Person(user_id, name or "Owner", "human")
        return Person(user_id, name or user_id, kind)

    def place(self, chat: Chat, here: str | None = None) -> str:
        """Names a chat for a sentence to the owner, which they read `here`, or else in their direct chat."""
        if chat.id == self.projects.own_chat(here):
            return tr("this chat")
        if chat.is_group:
            return tr('the group "{title}"', title=one_line(chat.title, 60) or chat.id)
        if chat.id == self.owner_chat:
            return tr("our direct chat")
        peer = self.chats.person(chat.peer_id or "")
        return tr('the chat with "{name}"', name=one_line(peer.name if peer else chat.id, 60))

    # What makes it stale

    def renew_all(self) -> None:
        """Marks everything as stale. A connect needs this, since changes to descriptions are never replayed."""
        self._not_listed.clear()
        for lookup in self._lookups.values():
            lookup.outdate()
        self.profile.renew()
        self.person(self.owner).start()
        self._renew_group_settings()

    def _renew_group_settings(self) -> None:
        if self.settings.now.groups:
            self.group_settings.renew()

    def notice(self, news: Signal | MetadataChanged) -> None:
        """Marks as stale whatever the server says has changed."""
        match news:
            case MetadataChanged(chat_id, scope):
                if not scope or not scope <= {"title", "description"}:
                    self.profile.renew()
                if scope != {"behavior"}:
                    self._outdate("room", chat_id)
                if not scope or not scope <= {"title", "description", "behavior"}:
                    self._outdate("members", chat_id)
            case Signal("agent.config.changed"):
                self._renew_group_settings()
            case Signal("user.profile_updated" | "friend.profile_updated", user_id):
                if user_id == self.agent.id:
                    self.profile.renew()
                elif self.chats.person(user_id):
                    self.person(user_id).renew()
            case Signal(kind, chat_id) if kind.startswith("conversation."):
                self._not_listed.pop(chat_id, None)
                self._outdate("members", chat_id)
                self._outdate("room", chat_id)
                # The signal does not say who came or went. It may have been us.
                chat = self.chats.get(chat_id)
                if kind == "conversation.member_removed" or (chat and chat.gone):
                    self.check_membership(chat_id)

    def check_membership(self, chat_id: str) -> None:
        chat = self.chats.get(chat_id)
        if self.settings.now.groups and chat and chat.is_group and chat.gone != "dissolved":
            self.room(chat_id).renew()

    def mark_gone(self, chat_id: str, *, dissolved: bool = False) -> list[Decided]:
        """Records that we are no longer in a group, and drops its waiting messages. It is part of a commit."""
        chat = self.chats.get(chat_id)
        if chat is None and dissolved:  # It may be a direct chat, which comes back if the friendship does.
            return []
        chat = chat or Chat(chat_id, is_group=True)
        if not chat.is_group or chat.gone == "dissolved":
            return []
        self._outdate("members", chat_id)
        self.chats.put(Chat(chat_id, True, gone="dissolved") if dissolved else chat._replace(gone="left"))
        self.chats.put_members(chat_id, [])
        if dissolved:
            self.history.forget_chat(chat_id)
        return self.history.drop_batch(chat_id, Reason.LEFT_GROUP)

    async def left(self, chat_id: str) -> None:
        log_decisions(await self.disk.commit(self.mark_gone, chat_id))

    def accept_unlisted(self, chat: Chat, senders: set[str]) -> None:
        """Notes the senders that even a fresh member list lacks, so that they cause no further reads of it."""
        self._not_listed[chat.id] |= self.unlisted(chat, senders)

    # The lookups

    def room(self, chat_id: str) -> Lookup:
        return self._lookup("room", chat_id, self._read_room)

    def members(self, chat_id: str) -> Lookup:
        return self._lookup("members", chat_id, self._read_members)

    def person(self, user_id: str) -> Lookup:
        return self._lookup("person", user_id, self._read_person)

    async def member_ids_now(self, chat_id: str) -> set[str]:
        """Asks the server who is in a group, whatever we last knew. It raises Outage or Refusal."""
        return {member["id"] for member in await lookups.members(self.rest, chat_id)}

    def _lookup(self, kind: str, key: str, read: Callable[[str], Awaitable[None]]) -> Lookup:
        if (kind, key) not in self._lookups:
            self._lookups[kind, key] = Lookup(self.tasks, f"{kind} {key}", partial(read, key))
        return self._lookups[kind, key]

    def _outdate(self, kind: str, key: str) -> None:
        if lookup := self._lookups.get((kind, key)):
            lookup.outdate()

    # Reading it

    async def _read_group_settings(self) -> None:
        settings = await lookups.group_settings(self.rest)
        if settings != self._by_group:
            await self.disk.commit(self.facts.group_settings.put, settings)
            self._by_group = settings
            self.settings_changes.announce()

    async def _read_profile(self) -> None:
        try:
            name, behavior = await lookups.profile(self.rest, self.agent_id)
        except Refusal:
            return
        agent = Agent(self.agent.id, name or self.agent.name, behavior)
        if agent != self.agent:
            await self.disk.commit(self.facts.profile.put, (agent.name, behavior))
            self.agent = agent

    async def _read_room(self, chat_id: str) -> None:
        chat = await lookups.chat(self._guests_rest, chat_id, self.agent.id, self.chats.get(chat_id))
        known = self.chats.get(chat_id)
        if chat is None:
            if known:
                await self.left(chat_id)
        elif chat != known and not (known and known.gone == "dissolved"):
            # With groups off, we keep only the fact that it is one.
            kept = Chat(chat_id, True) if chat.is_group and not self.settings.now.groups else chat
            await self.disk.commit(self.chats.put, kept)

    async def _read_members(self, chat_id: str) -> None:
        try:
            listed = await lookups.members(self._guests_rest, chat_id)
        except Refusal:
            listed = []
        people = [person for person in map(lookups.as_person, listed) if person.id]
        if set(people) != set(self.chats.members(chat_id)):
            await self.disk.commit(self.chats.put_members, chat_id, people)

    async def _read_person(self, user_id: str) -> None:
        rest = self.rest if user_id == self.owner else self._guests_rest
        person = lookups.as_person(await lookups.user(rest, user_id))
        if person != self.chats.person(user_id):
            await self.disk.commit(self.chats.put_people, [person])
