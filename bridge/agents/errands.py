"""Carrying a message that needs tools from another chat to the owner, and making it a turn of their direct chat."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bridge.basics.clock import Clock
from bridge.basics.ids import new_id
from bridge.basics.running import Tasks
from bridge.formats.turn import File, Line
from bridge.port import Port, TurnRecord, Turns, Voice
from bridge.rules import trust
from bridge.rules.answers import Form
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes
from bridge.rules.trust import ErrandStep
from bridge.store.database import Table
from bridge.store.disk import Disk
from bridge.store.projects import Projects, name_of
from bridge.store.questions import Question

ASK_SECONDS = 3600
CHANGED = "That errand has changed or lapsed, so I did not run it."
LAPSED = "That errand has lapsed: it is over a day old, or its message was taken back."


class Errand(NamedTuple):
    """A message from another chat that needs tools, or the owner."""

    number: int  # the N of `/do N`, which is never used again
    id: str  # for its question, if it has one
    message_id: str
    chat_id: str
    guest: str | None  # who asked, unless that was the owner
    made_at: float
    step: ErrandStep
    shown: str | None = None  # a checksum of all that the owner was shown
    turn_id: str | None = None


class Errands(Table):
    """Reads and writes the table of errands."""

    def add(self, errand: Errand) -> Errand:
        """Stores an errand, and returns it with its number."""
        added = self._sql.execute("INSERT INTO errands VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", errand[1:])
        return errand._replace(number=added.lastrowid or 0)

    def put(self, errand: Errand) -> None:
        query = "UPDATE errands SET step = :step, shown = :shown, turn_id = :turn_id WHERE number = :number"
        self._sql.execute(query, errand._asdict())

    def numbered(self, number: int) -> Errand | None:
        return next(iter(self._where("number = ?", number)), None)

    def has(self, message_id: str) -> bool:
        return bool(self._where("message_id = ?", message_id))

    def at(self, *steps: ErrandStep) -> list[Errand]:
        return [errand for step in steps for errand in self._where("step = ?", step)]

    def guests_shown_since(self, moment: float) -> list[str]:
        """Returns the guest of each notice that the owner has had since then."""
        return [it.guest for it in self._where("shown IS NOT NULL AND made_at > ?", moment) if it.guest]

    def _where(self, condition: str, value: object) -> list[Errand]:
        found = self._all(Errand, f"SELECT * FROM errands WHERE {condition}", value)
        return [it._replace(step=ErrandStep(it.step)) for it in found]


@dataclass(kw_only=True, repr=False, eq=False)
class ErrandDesk:
    """Takes each errand through the steps in `rules/trust.py`. Every step is one commit."""

    takes_guests: bool
    port: Port
    disk: Disk
    tasks: Tasks
    voice: Voice
    turns: Turns
    projects: Projects
    clock: Clock

    def __post_init__(self) -> None:
        self._table = Errands(self.disk.database.sql)

    def awaited_questions(self) -> set[str]:
        return {errand.id for errand in self._table.at(ErrandStep.ASKING)}

    def take_up(self) -> None:
        for errand in self._table.at(ErrandStep.ASKING, ErrandStep.DUE):
            self.tasks.spawn(self._follow(errand))

    async def carry(self, chat_id: str, lines: list[Line]) -> None:
        """Makes an errand of each message, unless it has been one."""
        for line in lines:
            errand = await self.disk.commit(self._add, chat_id, line["id"])
            if errand and errand.step in (ErrandStep.DUE, ErrandStep.ASKING):
                self.tasks.spawn(self._follow(errand))

    def _add(self, chat_id: str, message_id: str) -> Errand | None:
        if self._table.has(message_id) or not (line := self.port.message(message_id)):
            return None
        now = self.clock.server()
        shown = self._shown(chat_id, line)
        guest = None if line["sender"]["is_owner"] else line["sender"]["id"]
        quoted = self._quoted(line)
        step = trust.first_step(
            guest,
            quotes_another=bool(quoted and not quoted["sender"]["is_owner"]),
            fits=len(shown) <= MOST_CHARACTERS,
            takes_guests=self.takes_guests,
            guests_shown=self._table.guests_shown_since(now - trust.LASTS),
        )
        errand = self._table.add(Errand(0, new_id(), message_id, chat_id, guest, now, step))
        if step is ErrandStep.OFFERED:
            self._offer(errand, shown)
        elif step is ErrandStep.ASKING:
            self._table.put(errand := errand._replace(shown=_checksum(shown)))
        elif step is ErrandStep.TOO_LONG and not guest:
            opening = f"I did not run your errand from {self.port.name_of(chat_id)}"
            self.voice.notice(f"{opening}, as its quote is too long to show you.")
        return errand

    # What the owner is shown

    def _quoted(self, line: Line) -> Line | None:
        quote = line["reply_to"]
        return self.port.message(quote["id"]) if quote and quote["text"] is not None else None

    def _shown(self, chat_id: str, line: Line) -> str:
        """Returns all that would run. Each part stands in a block, so that none can pass for our words."""
        sender = line["sender"]
        chat = self.port.chat(chat_id)
        place = f"the group {in_quotes(chat.title or chat.id)}" if chat.is_group else "a direct chat with me"
        who = "You ask" if sender["is_owner"] else f"{in_quotes(sender['name'])} asks"
        parts = [f"{who} this in {place}:", *_content(line["text"], line["attachments"])]
        if quoted := self._quoted(line):
            author = "me" if quoted["sender"]["kind"] == "self" else in_quotes(quoted["sender"]["name"])
            parts += [f"It quotes {author}:", *_content(quoted["text"], quoted["attachments"])]
        return "\n".join(parts)

    def _offer(self, errand: Errand, shown: str, opening: str = "") -> None:
        self._table.put(errand._replace(shown=_checksum(shown)))
        advice = f"Send /do {errand.number} to run it with tools. You will see the answer before they do."
        self.voice.notice(f"{opening}{shown}\n{advice}", interrupts=True)

    def _shown_now(self, errand: Errand) -> str | None:
        """Returns None if it has lapsed."""
        line = self.port.message(errand.message_id)
        is_fresh = self.clock.server() < errand.made_at + trust.LASTS
        return self._shown(errand.chat_id, line) if line and is_fresh else None

    # The owner's word

    async def _follow(self, errand: Errand) -> None:
        """Asks about an errand of the owner's that quotes someone else. A restart finds the question again."""
        if errand.step is ErrandStep.ASKING:
            text = f"{self._shown_now(errand) or LAPSED}\nShall I run it with tools, quote and all?"
            question = Question(errand.id, self.port.owner_chat, text, Form(is_aside=True), ASK_SECONDS)
            if (await self.voice.ask(question)).answer != "yes":
                return await self._end(errand, ErrandStep.DECLINED)
            if _checksum(self._shown_now(errand) or "") != errand.shown:
                return await self._end(errand, ErrandStep.LAPSED, CHANGED)
        return await self._start(errand, self.port.number_of(errand.message_id))

    def chat_of(self, record: TurnRecord) -> str | None:
        """Returns the chat in which a turn was asked for, if it is an errand."""
        errand = self._table.numbered(record.errand or 0)
        return errand.chat_id if errand else None

    async def do(self, number: int, said_at: int) -> str:
        """Carries out the `/do N` in the message with the number `said_at`, and returns the reply."""
        errand = self._table.numbered(number)
        if not (errand and errand.guest and errand.shown):
            return f"There is no errand {number}. /do lists those that wait."
        if errand.step is ErrandStep.STARTED:
            return f"Errand {number} has had its one run. They can ask again."
        if not self.takes_guests:
            return "This preset takes no guest's errand, as it cannot keep one apart from your own set-up."
        if errand.step is not ErrandStep.OFFERED or not (shown := self._shown_now(errand)):
            await self._end(errand, ErrandStep.LAPSED)
            return LAPSED
        if _checksum(shown) != errand.shown:
            await self.disk.commit(self._offer, errand, shown, "That has changed since I showed it. ")
            return ""
        await self._start(errand, said_at)
        return (
            f"Running errand {number} in {name_of(self.projects.current or '')}, apart from your own session."
        )

    def listing(self) -> str:
        rows = [
            f"{it.number}. {in_quotes(line['sender']['name'])}: {in_quotes(line['text'], 60)}"
            for it in self._table.at(ErrandStep.OFFERED)
            if self._shown_now(it) and (line := self.port.message(it.message_id))
        ]
        advice = "Read its whole notice above, and then send /do and its number."
        return "\n".join(["These errands wait:", *rows, advice]) if rows else "No errand is waiting."

    async def _end(self, errand: Errand, step: ErrandStep, notice: str = "") -> None:
        def record() -> None:
            self._table.put(errand._replace(step=step))
            if notice:
                self.voice.notice(notice)

        await self.disk.commit(record)

    # Its turn

    async def _start(self, errand: Errand, n: int) -> None:
        """Gives its turn the place of the owner's message that asked for it, so that a later `/stop` covers it."""
        if staged := await self.disk.write(self._stage, errand, n):
            await self.turns.deliver(staged)
        else:
            await self._end(errand, ErrandStep.LAPSED)

    def _stage(self, errand: Errand, n: int) -> Path | None:
        port = self.port
        chat = self.port.chat(errand.chat_id)
        # A guest can write a title, and only the notice of a guest's errand shows it.
        title = f" {in_quotes(chat.title)}" if errand.guest else " that it came from"
        readers = f"everyone in the group{title}" if chat.is_group else "its author"
        made = port.errand_turn({"chat_id": chat.id, "message_id": errand.message_id, "readers": readers}, n)
        if made is None or not self._shown_now(errand):
            return None
        now = port.clock.server()
        project = port.projects.current
        record = TurnRecord(made["id"], port.owner_chat, now, made["trust"], n, n, "", project, errand.number)
        started = errand._replace(step=ErrandStep.STARTED, turn_id=record.id)
        return port.turns.stage(made, record, partial(self._table.put, started))


def _content(text: str, files: Sequence[File]) -> list[str]:
    parts = [code_block(text)] if text else []
    for file in files:
        parts.append(f"File: {in_quotes(file['name'], 200)}")
        if "transcript" in file:
            parts.append(code_block(file["transcript"]))
    return parts


def _checksum(shown: str) -> str:
    return hashlib.sha256(shown.encode()).hexdigest()
