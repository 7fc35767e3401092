"""Which lookups a turn needs, and how long it waits for each."""

import asyncio

from bridge.directory.directory import STALE_WAIT, Directory
from bridge.directory.lookup import Lookup
from bridge.rules.values import Chat
from bridge.store.chats import Chats

SHORT_WAIT = 1


class Readiness:
    """Gets the facts for a turn. It waits fully to learn whether a sender is human, and briefly for the rest."""

    def __init__(self, owner: str, directory: Directory, chats: Chats) -> None:
        self._owner = owner
        self._directory = directory
        self._chats = chats

    def knows(self, chat: Chat, senders: set[str]) -> bool:
        """Returns whether a turn from these senders can be made with no waiting at all."""
        lookups = (*self._optional(chat, senders), *self._unidentified(senders))
        return all(lookup.fresh for lookup in lookups) and not self._directory.unlisted(chat, senders)

    async def learn(self, chat: Chat, senders: set[str]) -> bool:
        """Waits for the lookups. Returns False while a failing one hides a sender, or whether we are a member."""
        directory = self._directory
        unlisted, members = directory.unlisted(chat, senders), directory.members(chat.id)
        if unlisted and members.fresh:
            members.outdate()
        patience = STALE_WAIT if chat.is_group and senders != {self._owner} else SHORT_WAIT
        await asyncio.gather(
            *(
                lookup.briefly(SHORT_WAIT if lookup is directory.profile else patience)
                for lookup in self._optional(chat, senders)
            )
        )
        if unlisted:
            await members.settled(None)
            if not members.fresh:
                return False
            directory.accept_unlisted(chat, senders)
        identified = all(await asyncio.gather(*(person.ready() for person in self._unidentified(senders))))
        return identified and (not chat.gone or directory.room(chat.id).fresh)

    def _optional(self, chat: Chat, senders: set[str]) -> list[Lookup]:
        """Returns the lookups that are worth a short wait. After that, what we last knew will do."""
        directory = self._directory
        if chat.is_group:
            return [directory.profile, directory.room(chat.id), directory.members(chat.id)]
        for sender in senders:
            directory.person(sender).start()
        unnamed = (sender for sender in senders if not self._chats.person(sender))
        return [directory.profile, *map(directory.person, unnamed)]

    def _unidentified(self, senders: set[str]) -> list[Lookup]:
        """Returns a lookup for each sender of unknown kind. They may have left, or be listed without a type."""
        directory = self._directory
        return [directory.person(sender) for sender in senders if directory.who(sender).kind == "unknown"]
