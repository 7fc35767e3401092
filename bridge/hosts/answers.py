"""A host's answer becomes an ordinary request."""

from functools import partial

from bridge.basics.ids import new_id
from bridge.basics.loose import Json
from bridge.config.home import Home
from bridge.hosts.host import Answer
from bridge.outbound.outbox import Outbox
from bridge.outbound.queues import Queues
from bridge.rules import mentions, splitting
from bridge.rules.silence import answer_text, is_marker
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
        disk: Disk,
    ) -> None:
        self._home = home
        self._me = me
        self._chats = chats
        self._outbox = outbox
        self._claims = claims
        self._queues = queues
        self._disk = disk

    async def new_texts(self, chat: Chat, answers: list[Answer]) -> list[str]:
        """Returns what is left to send of these answers, after silence markers and the run's own sends."""
        await self._outbox.scan()  # Whatever the run has dropped there goes before its answer.
        texts = []
        for answer in answers:
            final, prose = answer_text(answer.text), answer_text(answer.before_tools)
            if is_marker(answer.text) or await self._is_sent(chat, final):
                continue
            # A model may give its real answer, make a last tool call, and then only say "Noted."
            if len(prose) > len(final) and not await self._is_sent(chat, prose):
                texts.append(prose)
            if final:
                texts.append(final)
        return texts

    def was_sent(self, chat: Chat, answer: Answer) -> bool:
        return bool(text := answer_text(answer.text)) and self._has(chat.id, text)

    async def write(self, chat: Chat, turn_id: str, texts: list[str], first: int, is_last: bool) -> list[str]:
        """Writes a request for each text, numbered from `first`, and returns their names.

        The last text of a run has no number. After a crash, that name shows that the run had ended.
        """
        names = [f"answer-{turn_id}-{number:04}.json" for number in range(first, first + len(texts))]
        if names and is_last:
            names[-1] = _name(turn_id)
        for name, text in zip(names, texts, strict=True):
            request = files.encode({"turn": turn_id, "run_in": chat.id} | self._as_request(chat, text))
            await self._disk.write(partial(self._write, name, request))
        return names

    async def send(self, names: list[str]) -> None:
        """Has these files claimed now, without waiting for the watcher to notice them."""
        await self._outbox.take(names)

    async def send_late(self, chat: Chat, answer: Answer) -> None:
        """Sends what a live CLI says between runs. It answers no turn."""
        for text in await self.new_texts(chat, [answer]):
            await self._request("late", {"chat_id": chat.id, "text": text, "run_in": chat.id})

    async def react(self, chat: Chat, message_id: str, emoji: str) -> None:
        """Puts the bridge's own reaction on a message. It names no turn, so it finishes none."""
        await self._request(
            "reaction", {"action": "react", "chat_id": chat.id, "message_id": message_id, "emoji": emoji}
        )

    async def _request(self, label: str, request: Json) -> None:
        name = f"{label}-{new_id()}.json"
        await self._disk.write(partial(self._write, name, files.encode(request)))
        await self.send([name])

    async def _is_sent(self, chat: Chat, text: str) -> bool:
        """Returns whether the text has gone to the chat. A copy on its way is waited for, as it may yet fail."""
        if text and self._has(chat.id, text):
            await self._queues.drain(chat, OWN_SENDS_WAIT)
            return self._has(chat.id, text)
        return False

    def _has(self, chat_id: str, text: str) -> bool:
        return any(it.speech == text.strip() for it in self._queues.replies(chat_id))

    def has_left_reply(self, turn_id: str) -> bool:
        """Returns whether an answer to that turn has been written, and has no receipt yet."""
        return (self._home.outbox / _name(turn_id)).exists() or bool(self._claims.named(_name(turn_id)))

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
        members = self._chats.members(chat.id) if "@" in text or "＠" in text else []
        named = [person.id for person in mentions.named_in(text, members) if person.id != self._me]
        return {"text": text, "mentions": [user_id for user_id in named if user_id.startswith("usr_")]}


def _name(turn_id: str) -> str:
    return f"answer-{turn_id}.json"
