"""A host's answer becomes an ordinary request."""

from functools import partial

from bridge.basics.loose import Json
from bridge.config.home import Home
from bridge.outbound.outbox import Outbox
from bridge.outbound.queues import Queues
from bridge.outbound.recent_sends import RecentSends
from bridge.rules import mentions, splitting
from bridge.rules.values import Chat
from bridge.store import files
from bridge.store.chats import Chats
from bridge.store.claims import Claims
from bridge.store.disk import Disk

OWN_SENDS_WAIT = 900


class Answers:
    """Writes answers in `outbox/`, as any host would, so that they get every guarantee of a request."""

    def __init__(
        self,
        home: Home,
        me: str,
        chats: Chats,
        outbox: Outbox,
        claims: Claims,
        queues: Queues,
        recent_sends: RecentSends,
        disk: Disk,
    ) -> None:
        self._home = home
        self._me = me
        self._chats = chats
        self._outbox = outbox
        self._claims = claims
        self._queues = queues
        self._recent_sends = recent_sends
        self._disk = disk

    async def already_sent(self, chat: Chat, text: str) -> bool:
        """Returns whether the run has sent this text itself.

        If it has asked to, this waits for the result, because a copy that fails must not cost the answer.
        """
        await self._outbox.scan()  # Whatever the run has dropped there goes before its answer.
        if text and text.strip() in self._recent_sends.texts(chat.id):
            await self._queues.drain(chat, OWN_SENDS_WAIT)
            return text.strip() in self._recent_sends.texts(chat.id)
        return False

    async def write(self, chat: Chat, turn_id: str, text: str) -> None:
        request = files.encode({"turn": turn_id} | self._as_request(chat, text))
        await self._disk.write(partial(self._write, _name(turn_id), request))

    async def send_written(self) -> None:
        await self._outbox.scan()

    def has_left_reply(self, turn_id: str) -> bool:
        """Returns whether an answer to that turn has been written, and has no receipt yet."""
        return (self._home.outbox / _name(turn_id)).exists() or self._claims.holds(_name(turn_id))

    def _write(self, name: str, request: bytes) -> None:
        # The folder needs no sync, because the claim that follows at once has its own.
        draft = self._home.scratch / name
        files.write_synced(draft, request)
        draft.rename(self._home.outbox / name)

    def _as_request(self, chat: Chat, text: str) -> Json:
        """In a group, makes a lone emoji a reaction, and each member's `@Name` a real mention."""
        if not chat.is_group:
            return {"text": text}
        if splitting.is_lone_emoji(text.strip()):
            return {"action": "react", "emoji": text.strip()}
        members = self._chats.members(chat.id) if "@" in text else []
        named = [person.id for person in mentions.named_in(text, members) if person.id != self._me]
        return {"text": text, "mentions": [user_id for user_id in named if user_id.startswith("usr_")]}


def _name(turn_id: str) -> str:
    return f"answer-{turn_id}.json"
