"""A host's answer becomes an ordinary request."""

from bridge.agents.events import Answer
from bridge.basics.ids import new_id
from bridge.basics.loose import Json
from bridge.port import Port
from bridge.rules import mentions, splitting
from bridge.rules.silence import answer_text, is_marker
from bridge.rules.values import Chat

OWN_SENDS_WAIT = 900


def last_answer_name(turn_id: str) -> str:
    """Returns the name of a run's last answer. After a crash, a file of that name shows that the run had ended."""
    return f"answer-{turn_id}.json"


class Answers:
    """Picks what to send of a CLI's results in one chat, and writes it in `outbox/` as any host would."""

    def __init__(self, chat: Chat, port: Port) -> None:
        self._chat = chat
        self._port = port
        self._voice = port.voice
        self._written = 0

    async def new_texts(self, answers: list[Answer]) -> list[str]:
        """Returns what is left to send of these answers, after silence markers and the run's own sends."""
        await self._voice.collect()
        texts = []
        for answer in answers:
            final, prose = answer_text(answer.text), answer_text(answer.before_tools)
            if is_marker(answer.text) or await self._is_sent(final):
                continue
            # A model may give its real answer, make a last tool call, and then only say "Noted."
            if len(prose) > len(final) and not await self._is_sent(prose):
                texts.append(prose)
            if final:
                texts.append(final)
        return texts

    def is_on_its_way(self, text: str) -> bool:
        return bool(text) and any(reply.speech == text.strip() for reply in self._voice.replies(self._chat))

    async def write(self, turn_id: str, texts: list[str], is_last: bool) -> list[str]:
        """Writes a request for each text, and returns their names."""
        names = [f"answer-{turn_id}-{self._written + number:04}.json" for number in range(len(texts))]
        self._written += len(texts)
        if names and is_last:
            names[-1] = last_answer_name(turn_id)
        for name, text in zip(names, texts, strict=True):
            await self._voice.write(name, self._chat, {"turn": turn_id} | self._as_request(text))
        return names

    async def send_late(self, answer: Answer) -> None:
        """Sends what a live CLI says between runs. It answers no turn."""
        if texts := await self.new_texts([answer]):
            for text in texts:
                await self._submit("late", {"text": text})
            await self._voice.bring_question_forward(self._chat)

    async def react(self, message_id: str, emoji: str) -> None:
        """Puts the bridge's own reaction on a message. It is no part of what the run has said."""
        await self._submit(
            "reaction", {"action": "react", "message_id": message_id, "emoji": emoji, "run_in": None}
        )

    async def _submit(self, label: str, request: Json) -> None:
        name = f"{label}-{new_id()}.json"
        await self._voice.write(name, self._chat, {"chat_id": self._chat.id} | request)
        await self._voice.send([name])

    async def _is_sent(self, text: str) -> bool:
        """Returns whether the text has gone to the chat. A copy on its way is waited for, as it may yet fail."""
        if self.is_on_its_way(text):
            await self._voice.drain(self._chat, OWN_SENDS_WAIT)
        return self.is_on_its_way(text)

    def _as_request(self, text: str) -> Json:
        """In a group, makes a lone emoji a reaction, and each member's `@Name` a real mention."""
        if not self._chat.is_group:
            return {"text": text}
        if splitting.is_lone_emoji(text.strip()):
            return {"action": "react", "emoji": text.strip()}
        members = self._port.members(self._chat) if "@" in text or "＠" in text else []
        named = [person.id for person in mentions.named_in(text, members) if not self._port.is_us(person.id)]
        return {"text": text, "mentions": [user_id for user_id in named if user_id.startswith("usr_")]}
