"""The owner's chat commands, as far as they concern the attached session."""

from dataclasses import dataclass

from bridge.attached.keeper import WAS_DETACHED, SessionKeeper
from bridge.basics.language import listed, local, phrase, sentences, tr
from bridge.config.settings import LiveSettings
from bridge.inbound.commands import CommandQueue
from bridge.rules.commands import CHANGED, FOR_SESSION, NOT_FOR_SESSION, WITH_PRESET, Command, help_row, parse
from bridge.rules.values import Stored
from bridge.store.hatch import Hatch, OpenSession
from bridge.turns.states import Move
from bridge.turns.taking import Taking
from bridge.turns.turns import Turns

SUMMARIES = {
    "/status": phrase("Show what it has, and what waits"),
    "/stop": phrase("Drop the messages that it has not been given yet"),
    "/detach": phrase("Let it go"),
}


@dataclass(kw_only=True, repr=False, eq=False)
class AttachedCommands:
    """Answers for the session. A host of the bridge's own asks it first, and otherwise it serves the queue itself."""

    settings: LiveSettings
    keeper: SessionKeeper
    taking: Taking
    hatch: Hatch
    turns: Turns
    commands: CommandQueue

    async def keep_obeying(self) -> None:
        while True:
            stored = await self.commands.oldest()
            command = parse(stored.message.text, WITH_PRESET)
            reply = await self.reply_to(command, stored) if command else None
            await self.commands.conclude(stored, local(CHANGED) if reply is None else reply)

    async def reply_to(self, command: Command, stored: Stored) -> str | None:
        """Carries out the command and returns the reply, or None if the session has no part in it."""
        session = self.taking.session
        if command.name == "/detach":
            await self.keeper.end(WAS_DETACHED)
            return "" if session else tr("No terminal is attached.")  # Its end has a notice of its own.
        if not (session and self.taking.answers_in(stored.message.chat_id)):
            return None
        if command.name in NOT_FOR_SESSION:
            refusal = tr(
                "{command} does not reach {session}, so nothing was done.",
                command=command.name,
                session=session.name,
            )
            return sentences(refusal, tr("/detach lets it go."))
        if command.is_stop:
            return await self._stop(session, command, stored)
        if command.name == "/help":
            return self._help(session)
        return self._status(session) if command.name == "/status" else None

    async def _stop(self, session: OpenSession, command: Command, stored: Stored) -> str:
        await self.hatch.withdraw_offer()
        chat_id = stored.message.chat_id
        waiting = [it.id for it in self.keeper.waiting() if it.chat_id == chat_id and it.first_n < stored.n]
        await self.turns.move(waiting, Move.STOP)
        batched = await self.commands.drop_batch(chat_id, stored.n)
        cannot = tr("I cannot stop {session}. Only Esc in its terminal can.", session=session.name)
        did = (
            tr("I dropped what it had not been given yet.")
            if waiting or batched
            else tr("Nothing was waiting for it.")
        )
        return sentences(cannot, did, tr("I dropped what came after /stop too.") if command.argument else "")

    def _help(self, session: OpenSession) -> str:
        lines = [tr("What you write goes to {session}. These go to the bridge:", session=session.name)]
        lines += (help_row(name, summary) for name, summary in SUMMARIES.items())
        if self.settings.now.preset:
            others = [it for it in WITH_PRESET if it not in FOR_SESSION + NOT_FOR_SESSION]
            lines.append(tr("These work as before: {commands}", commands=listed(others)))
        return "\n".join(lines)

    def _status(self, session: OpenSession) -> str:
        if self.hatch.handed():
            doing = tr("It has a message that it has not answered yet.")
        elif session.socket or self.hatch.live_listener():
            doing = tr("It is listening.")
        else:
            doing = tr("It is not listening.")
        waiting = tr("Waiting: {count}.", count=len(self.keeper.waiting()))
        return sentences(tr("{session} answers here.", session=session.name), doing, waiting)
