"""The owner's chat commands, as far as they concern the attached session."""

from dataclasses import dataclass

from bridge.attached.keeper import WAS_DETACHED, SessionKeeper
from bridge.config.settings import LiveSettings
from bridge.inbound.commands import CommandQueue
from bridge.rules.commands import CHANGED, FOR_SESSION, NOT_FOR_SESSION, WITH_PRESET, Command, parse
from bridge.rules.values import Reason, Stored
from bridge.store.disk import Disk
from bridge.store.hatch import Hatch, OpenSession
from bridge.store.history import History, log_decisions
from bridge.turns.states import Move
from bridge.turns.taking import Taking
from bridge.turns.turns import Turns

HELP = """\
What you write goes to {}. These go to the bridge:
/status: Show what it has, and what waits
/stop: Drop the messages that it has not been given yet
/detach: Let it go"""


@dataclass(kw_only=True, repr=False, eq=False)
class AttachedCommands:
    """Answers for the session. A host of the bridge's own asks it first, and otherwise it serves the queue itself."""

    settings: LiveSettings
    keeper: SessionKeeper
    taking: Taking
    hatch: Hatch
    turns: Turns
    commands: CommandQueue
    disk: Disk
    history: History

    async def keep_obeying(self) -> None:
        while True:
            stored = await self.commands.oldest()
            command = parse(stored.message.text, WITH_PRESET)
            reply = await self.reply_to(command, stored) if command else None
            await self.commands.conclude(stored, CHANGED if reply is None else reply)

    async def reply_to(self, command: Command, stored: Stored) -> str | None:
        """Carries out the command and returns the reply, or None if the session has no part in it."""
        session = self.taking.session
        if command.name == "/detach":
            await self.keeper.end(WAS_DETACHED)
            return "" if session else "No terminal is attached."  # Its end has a notice of its own.
        if not (session and self.taking.answers_in(stored.message.chat_id)):
            return None
        if command.name in NOT_FOR_SESSION:
            return f"{command.name} does not reach {session.name}, so nothing was done. /detach lets it go."
        if command.is_stop:
            return await self._stop(session, command, stored)
        if command.name == "/help":
            others = [it for it in WITH_PRESET if it not in FOR_SESSION + NOT_FOR_SESSION]
            more = f"\nThese work as before: {', '.join(others)}" if self.settings.now.preset else ""
            return HELP.format(session.name) + more
        return self._status(session) if command.name == "/status" else None

    async def _stop(self, session: OpenSession, command: Command, stored: Stored) -> str:
        await self.hatch.withdraw_offer()
        chat_id = stored.message.chat_id
        waiting = [it.id for it in self.keeper.waiting() if it.chat_id == chat_id and it.first_n < stored.n]
        await self.turns.move(waiting, Move.STOP)
        batched = await self.disk.commit(
            self.history.drop_batch, chat_id, Reason.STOPPED, lambda it: it.n < stored.n
        )
        log_decisions(batched)
        reply = (
            "I dropped what it had not been given yet."
            if waiting or batched
            else "Nothing was waiting for it."
        )
        if command.argument:
            reply += " I dropped what came after /stop too."
        return f"I cannot stop {session.name}. Only Esc in its terminal can. {reply}"

    def _status(self, session: OpenSession) -> str:
        if self.hatch.handed():
            doing = "It has a message that it has not answered yet."
        elif session.socket or self.hatch.live_listener():
            doing = "It is listening."
        else:
            doing = "It is not listening."
        return f"{session.name} answers here. {doing} Waiting: {len(self.keeper.waiting())}."
