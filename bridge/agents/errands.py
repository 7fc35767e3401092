"""Carrying a message that needs tools from another chat to the owner, and making it a turn of their direct chat."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.agents.errand_table import Errand, Errands
from bridge.agents.workplace import Workplace
from bridge.basics.clock import Clock
from bridge.basics.ids import derived_id, new_id, part_ids
from bridge.basics.language import ENGLISH, in_force, local, phrase, sentences, tr, use
from bridge.basics.running import Tasks
from bridge.formats import prompt
from bridge.formats.turn import ErrandSource, File, Line
from bridge.port import Port, Seen, TurnRecord, Turns, Voice, outcomes
from bridge.rules import trust
from bridge.rules.answers import Form
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes
from bridge.rules.silence import ErrandMark
from bridge.rules.trust import Access, Candidate, ErrandStep
from bridge.store.disk import Disk
from bridge.store.projects import Projects, name_of
from bridge.store.questions import Question

ASK_SECONDS = 3600
MOST_TOLD = 3
MOST_LOOKED_AT = 25

NOT_CARRIED = {
    ErrandStep.NOT_TAKEN: phrase(
        "I am set up to take such requests only from them. Please ask them yourself"
    ),
    ErrandStep.TOO_MANY: phrase(
        "I have passed on as many requests as I may in a day. Please ask them yourself"
    ),
    ErrandStep.TOO_LONG: phrase("it is too long for them to review. Please send a shorter message"),
}
CHANGED = phrase("That errand has changed or lapsed, so I did not run it.")
LAPSED = phrase("That errand has lapsed: it is over a day old, or its message was taken back.")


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

    async def carry(self, chat_id: str, candidate: Candidate | None, mark: ErrandMark) -> str:
        """Makes an errand of the message, unless it has been one. If it cannot, it returns what to tell the asker."""
        if candidate is None:
            return _not_passed_on(tr("I pass on only what a person has asked for"))
        if known := self._table.of_message(candidate.message_id):
            return _excuse(known)
        errand = await self.disk.commit(self._add, chat_id, candidate, mark)
        if errand and errand.step in (ErrandStep.DUE, ErrandStep.ASKING):
            self.tasks.spawn(self._follow(errand))
        return _excuse(errand) if errand else _not_passed_on(tr("that message was taken back"))

    def _add(self, chat_id: str, candidate: Candidate, mark: ErrandMark) -> Errand | None:
        if not (line := self.port.message(candidate.message_id)):
            return None
        now = self.clock.server()
        *before, request = self.port.with_lines_before(candidate.message_id)
        wanted = trust.lines_brought(request, before, self.port.me.id, mark.lines)
        brought = self._brought(it.id for it in wanted)
        with _in_english():
            while brought and len(self._shown(chat_id, line, brought)) > MOST_CHARACTERS:
                del brought[0]
            english = self._shown(chat_id, line, brought)
        guest = None if line["sender"]["is_owner"] else line["sender"]["id"]
        others = filter(None, [self._quoted(line), *brought])
        step = trust.first_step(
            guest,
            is_plain_order=candidate.calls_us and all(it["sender"]["is_owner"] for it in others),
            fits=len(english) <= MOST_CHARACTERS,
            takes_guests=self.takes_guests,
            guests_shown=self._table.guests_shown_since(now - trust.LASTS),
        )
        ids = tuple(it["id"] for it in brought)
        errand = self._table.add(Errand(0, new_id(), line["id"], chat_id, guest, now, step, brought=ids))
        if step is ErrandStep.OFFERED:
            self._offer(errand._replace(shown=_checksum(english)), self._shown(chat_id, line, brought))
        elif step is ErrandStep.ASKING:
            self._table.put(errand := errand._replace(shown=_checksum(english)))
        elif step is ErrandStep.TOO_LONG and not guest:
            place = self.port.name_of(chat_id)
            self.voice.notice(
                tr("I did not run your errand from {place}, as it is too long to show you.", place=place)
            )
        return errand

    def _brought(self, message_ids: Iterable[str]) -> list[Line]:
        """Returns the lines that are still there, without their own quotes, which could be anyone's words."""
        lines = filter(None, map(self.port.message, message_ids))
        return [line | {"reply_to": None} for line in lines]

    # What later prompts are told

    async def note_answer(self, record: TurnRecord, answer: str) -> None:
        newest = self.port.last_message_number()
        await self.disk.commit(self._table.put_answer, record.errand or 0, self.voice.masked(answer), newest)

    def news(self, place: Workplace, record: TurnRecord, seen: Seen) -> str:
        """Returns what a run's prompt says of errands, or nothing."""
        since = self.clock.server() - trust.LASTS
        if place.access is Access.GUEST:
            recent = [it for it in self._table.latest_in(place.chat_id, MOST_TOLD) if it.made_at > since]
            sql = self.disk.database.sql
            return prompt.errands_standing(
                [(line, outcomes.as_errand(sql, line["id"])) for line, _ in self._asked(recent)]
            )
        done: list[Errand] = []
        if place.access is Access.OWNER and place.chat_id == self.port.owner_chat:
            unseen_from = max(seen.own_through, self.port.fresh_from(place.chat_id))
            done = self._table.latest_answered(unseen_from, MOST_TOLD)
        elif place.access is Access.OWNERS_ERRAND:
            done = [
                it
                for it in self._table.latest_in(self.chat_of(record) or "", MOST_LOOKED_AT)
                if it.answered_n
            ][-1:]
        here = [it for it in done if it.made_at > since and self._project_of(it) == record.project]
        return prompt.errands_done([(line, errand.answer or "") for line, errand in self._asked(here)])

    def _asked(self, errands: Iterable[Errand]) -> list[tuple[Line, Errand]]:
        """Pairs each with its request, unless that is recalled, or is behind its chat's `/new` or wall."""
        port = self.port
        kept = (it for it in errands if port.number_of(it.message_id) > port.fresh_from(it.chat_id))
        return [(line, errand) for errand in kept if (line := port.message(errand.message_id))]

    def _project_of(self, errand: Errand) -> str | None:
        record = self.turns.get(errand.turn_id or "")
        return record.project if record else None

    def offered_by(self, message_ids: Sequence[str]) -> int | None:
        """Returns the number of the waiting errand whose notice is the first of these messages to be one."""
        waiting = (it for it in self._table.at(ErrandStep.OFFERED) if self._shown_now(it))
        numbers = {sent_id: it.number for it in waiting for sent_id in part_ids(_notice_id(it))}
        return next((numbers[it] for it in message_ids if it in numbers), None)

    # What the owner is shown

    def _quoted(self, line: Line) -> Line | None:
        quote = line["reply_to"]
        return self.port.message(quote["id"]) if quote and quote["text"] is not None else None

    def _shown(self, chat_id: str, line: Line, brought: Sequence[Line]) -> str:
        """Returns all that would run. Each part stands in a block, so that none can pass for our words.

        Its English is what an errand's checksum is of, so new wording has each waiting errand offered again.
        """
        chat = self.port.chat(chat_id)
        if chat.is_group:
            place = tr("the group {title}", title=in_quotes(chat.title or chat.id))
        else:
            place = tr("a direct chat with me")
        parts = [_who_asks(line, place), *_content(line["text"], line["attachments"])]
        if quoted := self._quoted(line):
            parts += [
                tr("It quotes {author}:", author=_author(quoted)),
                *_content(quoted["text"], quoted["attachments"]),
            ]
        for earlier in brought:
            parts += [
                tr("Before it, from {author}:", author=_author(earlier)),
                *_content(earlier["text"], earlier["attachments"]),
            ]
        return "\n".join(parts)

    def _offer(self, errand: Errand, shown: str) -> None:
        self._table.put(errand)
        advice = tr(
            "Send /do {number} to run it with tools. You will see the answer before they do.",
            number=errand.number,
        )
        self.voice.notice(f"{shown}\n{advice}", interrupts=True, notice_id=_notice_id(errand))

    def _checksum_now(self, errand: Errand) -> str:
        with _in_english():
            return _checksum(self._shown_now(errand) or "")

    def _shown_now(self, errand: Errand) -> str | None:
        """Returns None if it has lapsed."""
        line = self.port.message(errand.message_id)
        is_fresh = self.clock.server() < errand.made_at + trust.LASTS
        return self._shown(errand.chat_id, line, self._brought(errand.brought)) if line and is_fresh else None

    # The owner's word

    async def _follow(self, errand: Errand) -> None:
        """Asks about an errand of the owner's that is no plain order. A restart finds the question again."""
        if errand.step is ErrandStep.ASKING:
            text = f"{self._shown_now(errand) or local(LAPSED)}\n{tr('Shall I run all that with tools?')}"
            question = Question(errand.id, self.port.owner_chat, text, Form(is_aside=True), ASK_SECONDS)
            if (await self.voice.ask(question)).answer != "yes":
                return await self._end(errand, ErrandStep.DECLINED)
            if self._checksum_now(errand) != errand.shown:
                return await self._end(errand, ErrandStep.LAPSED, local(CHANGED))
        return await self._start(errand, self.port.number_of(errand.message_id))

    def chat_of(self, record: TurnRecord) -> str | None:
        """Returns the chat in which a turn was asked for, if it is an errand."""
        errand = self._table.numbered(record.errand or 0)
        return errand.chat_id if errand else None

    async def do(self, number: int, said_at: int) -> str:
        """Carries out the `/do N` in the message with the number `said_at`, and returns the reply."""
        errand = self._table.numbered(number)
        if not (errand and errand.guest and errand.shown):
            return tr("There is no errand {number}. /do lists those that wait.", number=number)
        if errand.step is ErrandStep.STARTED:
            return tr("Errand {number} has had its one run. They can ask again.", number=number)
        if not self.takes_guests:
            return tr(
                "This preset takes no guest's errand, as it cannot keep one apart from your own set-up."
            )
        if errand.step is not ErrandStep.OFFERED or not (shown := self._shown_now(errand)):
            await self._end(errand, ErrandStep.LAPSED)
            return local(LAPSED)
        if (checksum := self._checksum_now(errand)) != errand.shown:
            text = sentences(tr("That has changed since I showed it."), shown)
            await self.disk.commit(self._offer, errand._replace(shown=checksum), text)
            return ""
        await self._start(errand, said_at)
        project = name_of(self.projects.current or "")
        return tr(
            "Running errand {number} in {project}, apart from your own session.",
            number=number,
            project=project,
        )

    def listing(self) -> str:
        rows = [
            f"{it.number}. {in_quotes(line['sender']['name'])}: {in_quotes(line['text'], 60)}"
            for it in self._table.at(ErrandStep.OFFERED)
            if self._shown_now(it) and (line := self.port.message(it.message_id))
        ]
        advice = tr("Read its whole notice above, and then send /do and its number.")
        return "\n".join([tr("These errands wait:"), *rows, advice]) if rows else tr("No errand is waiting.")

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
        if not (self._shown_now(errand) and (line := port.message(errand.message_id))):
            return None
        source = ErrandSource(chat_id=chat.id, message_id=errand.message_id, readers=readers)
        made = port.errand_turn(line, self._brought(errand.brought), source)
        now = port.clock.server()
        project = port.projects.current
        record = TurnRecord(made["id"], port.owner_chat, now, made["trust"], n, n, "", project, errand.number)
        started = errand._replace(step=ErrandStep.STARTED, turn_id=record.id)
        return port.turns.stage(made, record, partial(self._table.put, started))


def _not_passed_on(cause: str) -> str:
    return tr("I could not pass that on to my owner: {cause}.", cause=cause)


def _excuse(errand: Errand) -> str:
    return _not_passed_on(NOT_CARRIED[errand.step]) if errand.step in NOT_CARRIED else ""


def _notice_id(errand: Errand) -> str:
    """Returns an id that follows from what was shown, so that a reply to its notice can be known as one."""
    return derived_id(errand.id, int((errand.shown or "0")[:12], 16))


def _who_asks(line: Line, place: str) -> str:
    sender = line["sender"]
    if sender["is_owner"] and line["addressed_by"]:
        return tr("You ask this in {place}:", place=place)
    if sender["is_owner"]:
        return tr("You wrote this in {place}:", place=place)
    name = in_quotes(sender["name"])
    if sender["kind"] == "agent":
        return tr("The agent {name} asks this in {place}:", name=name, place=place)
    return tr("{name} asks this in {place}:", name=name, place=place)


def _author(line: Line) -> str:
    return tr("me") if line["sender"]["kind"] == "self" else in_quotes(line["sender"]["name"])


def _content(text: str, files: Sequence[File]) -> list[str]:
    parts = [code_block(text)] if text else []
    for file in files:
        parts.append(tr("File: {name}", name=in_quotes(file["name"], 200)))
        if "transcript" in file:
            parts.append(code_block(file["transcript"]))
    return parts


@contextmanager
def _in_english() -> Iterator[None]:
    """Words what is measured or hashed, which no change of language may alter. The block must await nothing."""
    language = in_force()
    use(ENGLISH)
    try:
        yield
    finally:
        use(language)


def _checksum(shown: str) -> str:
    return hashlib.sha256(shown.encode()).hexdigest()
