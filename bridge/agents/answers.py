"""A host's answer becomes an ordinary request."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from bridge.agents import drawings, media
from bridge.agents.drawings import Drawing
from bridge.agents.events import ANSWER_LIMIT
from bridge.agents.workplace import Workplace
from bridge.basics.clock import timestamp
from bridge.basics.language import tr
from bridge.basics.untrusted import Json
from bridge.formats.turn import ErrandSource
from bridge.port import Port, Voice, last_answer_name
from bridge.rules import mentions, splitting
from bridge.rules.showing import MOST_CHARACTERS, code_block
from bridge.rules.silence import ErrandMark, answer_text, errand_mark, is_marker
from bridge.rules.values import Chat

OWN_SENDS_WAIT = 900
# Some CLIs finish the step under way before they read steering, so the reply to it may be only the second piece.
PIECES_AFTER_STEERING = 2
QUESTION_ROOM = 1000  # for the words around an answer that the owner is asked about

_REASONING = re.compile(r"<think>.*?(?:</think>|\Z)|\A(?:(?!<think>).)*?</think>", re.DOTALL)
_CODE_BLOCK = re.compile(r"(?m)^\s*(?:```|~~~)")


class Prose(NamedTuple):
    """Words that a model wrote before a tool call, and that have not been sent."""

    text: str
    message_ids: Collection[str]
    sends_before: int  # how many messages the run had sent by then
    is_due: bool  # It should not wait for the run's end: it has code, or may answer a steering message.


class Result(NamedTuple):
    """A CLI's final text, and the unsent prose before it."""

    text: str
    before_tools: Sequence[str] = ()
    is_final: bool = True  # If not, it is prose that is sent early.
    drawings: Sequence[Drawing] = ()


class Answers:
    """Picks what to send of a CLI's words in one chat, and writes it in `outbox/` as any host would."""

    def __init__(
        self, chat: Chat, place: Workplace, port: Port, voice: Voice, errand: ErrandSource | None = None
    ) -> None:
        self._chat = chat
        self._project = place.project_key or None
        self._pictures_in = place.project if place.settings.preset and place.is_owners else None
        self._errand = errand
        self._origin = {"project": self._project, "aside": place.access.is_errand or None}
        self._port = port
        self._voice = voice
        self._home = place.home
        self._written = 0
        self._prose: list[Prose] = []
        self._pieces_due = 0
        self.latest_prose = ""
        self.errands_answer = ""
        self.mark: ErrandMark | None = None  # the model's latest, wherever in its words that stood

    # Prose

    def note_prose(self, text: str, message_ids: Collection[str]) -> None:
        self.mark = errand_mark(text) or self.mark
        if text := answer_text(_REASONING.sub("", text[:ANSWER_LIMIT])):
            # An errand's code may be its answer, which is for another chat.
            is_due = self._pieces_due > 0 or bool(_CODE_BLOCK.search(text) and not self._errand)
            self._pieces_due -= 1
            self._prose.append(Prose(text, message_ids, self._own_sends, is_due))
            while sum(len(it.text) for it in self._prose) > ANSWER_LIMIT:  # The shortest say the least.
                self._prose.remove(min(self._prose, key=lambda it: len(it.text)))
            self.latest_prose = text

    def withdraw(self, message_ids: Collection[str]) -> None:
        kept = [it for it in self._prose if set(it.message_ids).isdisjoint(message_ids)]
        if len(kept) < len(self._prose):
            self._prose = kept
            self.latest_prose = kept[-1].text if kept else ""

    def expect_reply(self) -> None:
        """Has the model's next words sent at once, as the owner has just written to it."""
        self._pieces_due = PIECES_AFTER_STEERING

    def take_prose(self) -> list[Result]:
        """Returns the prose since the run's last message. What came before is kept, as the final text may say less."""
        unsent = [it for it in self._prose if it.sends_before >= self._own_sends]
        self._prose = [it for it in self._prose if it not in unsent]
        return _as_one(unsent)

    def forget_prose(self) -> None:
        self._prose.clear()

    def take_due_prose(self) -> list[Result]:
        """Returns the prose that is due now. The rest is kept, as the final text may say less."""
        due = [it for it in self._prose if it.is_due]
        self._prose = [it for it in self._prose if not it.is_due]
        return _as_one(due)

    def result(self, text: str, drawn: Sequence[Drawing] = ()) -> Result:
        self.mark = errand_mark(text) or self.mark
        before_tools = [it.text for it in self._prose]
        self._prose.clear()
        return Result(text, before_tools, drawings=drawn)

    @property
    def _own_sends(self) -> int:
        """How many messages the model has sent with its tools."""
        return sum(reply.is_models_message for reply in self._voice.replies(self._chat.id))

    # Sending

    async def new_requests(self, answers: list[Result]) -> list[Json]:
        """Returns what is left to send of these answers, after silence markers and the run's own sends."""
        await self._voice.collect()
        requests = []
        for answer in answers:
            final = answer_text(answer.text)
            errand = self._errand if answer.is_final else None
            if is_marker(answer.text):
                continue
            # A model may give its real answer, make a last tool call, and then only say "Noted."
            longer = (it for it in dict.fromkeys(answer.before_tools) if len(it) > len(final))
            prose = [it for it in longer if not await self._is_sent(it)]
            texts = ["\n\n".join(prose)] if prose else []
            if final and (errand or not await self._is_sent(final)):
                texts.append(final)
            if errand and texts:
                self.errands_answer = "\n\n".join(texts)
                requests.append(self._for_asker(errand, self.errands_answer))
            else:
                requests += (request for text in texts for request in self._as_requests(text))
        drawn = [it for answer in answers if not is_marker(answer.text) for it in answer.drawings]
        return requests + await drawings.as_requests(drawn, self._home)

    def is_on_its_way(self, text: str) -> bool:
        return bool(text) and any(it.speech == text.strip() for it in self._voice.replies(self._chat.id))

    async def write(self, turn_id: str, requests: list[Json], is_last: bool) -> list[str]:
        """Writes the requests, and returns their names."""
        names = [f"answer-{turn_id}-{self._written + number:04}.json" for number in range(len(requests))]
        self._written += len(requests)
        if names and is_last:
            names[-1] = last_answer_name(turn_id)
        for name, request in zip(names, requests, strict=True):
            await self._voice.write(name, self._chat, {"turn": turn_id} | self._origin | request)
        return names

    async def send_late(self, results: list[Result]) -> None:
        """Sends what a live CLI says between runs. It answers no turn."""
        for request in await self.new_requests(results):
            await self._voice.submit("late", self._chat, self._origin | request)

    async def react(self, message_id: str, emoji: str) -> None:
        """Puts the bridge's own reaction on a message. It is no part of what the run has said."""
        request = {"action": "react", "message_id": message_id, "emoji": emoji}
        await self._voice.submit("reaction", self._chat, self._origin | request | {"run_in": None})

    async def offer_retry(self, turn_ids: list[str], at: float) -> None:
        """Has the owner asked whether these turns should run again then. That question outlasts a restart."""
        request = {"action": "retry", "turns": turn_ids, "at": timestamp(at), "chat_id": None}
        await self._voice.submit("retry", self._chat, self._origin | request)

    async def _is_sent(self, text: str) -> bool:
        """Returns whether the text has gone to the chat. A copy on its way is waited for, as it may yet fail."""
        if self.is_on_its_way(text):
            await self._voice.drain(self._chat, OWN_SENDS_WAIT)
        return self.is_on_its_way(text)

    def _for_asker(self, errand: ErrandSource, text: str) -> Json:
        """Returns an errand's answer, for the owner to see first. If it could not go on, it stays with them."""
        place = self._port.name_of(errand["chat_id"])
        if self._port.closed_to_us(errand["chat_id"]):
            opening = tr("I cannot write in {place} now, so the errand's answer stays here:", place=place)
            return {"text": f"{opening}\n\n{text}"}
        if len(code_block(text)) > MOST_CHARACTERS - QUESTION_ROOM:
            opening = tr(
                "The errand's answer is too long to pass on to {place}, so it stays here:", place=place
            )
            return {"text": f"{opening}\n\n{text}"}
        reply = {"chat_id": errand["chat_id"], "reply_to": errand["message_id"], "turn": None}
        return reply | {"text": text, "ask_first": True}

    def _as_requests(self, text: str) -> list[Json]:
        """Sends the pictures that a session's answer shows after its words, which a refused file must not cost."""
        text, files = media.shown_in(text, self._pictures_in) if self._pictures_in else (text, [])
        return [self._as_request(text), *([{"files": files}] if files else [])]

    def _as_request(self, text: str) -> Json:
        """In a group, makes a lone emoji a reaction, and each member's `@Name` a real mention."""
        if not self._chat.is_shared:
            return {"text": text}
        if splitting.is_lone_emoji(text.strip()):
            return {"action": "react", "emoji": text.strip()}
        members = self._port.members(self._chat.id) if "@" in text or "＠" in text else []
        named = [person.id for person in mentions.named_in(text, members) if person.id != self._port.me.id]
        return {"text": text, "mentions": [user_id for user_id in named if user_id.startswith("usr_")]}


def _as_one(pieces: Sequence[Prose]) -> list[Result]:
    return [Result("\n\n".join(it.text for it in pieces), is_final=False)] if pieces else []
